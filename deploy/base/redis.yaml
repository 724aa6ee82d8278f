apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: blamerank-redis
spec:
  serviceName: blamerank-redis
  selector:
    matchLabels: {app: blamerank-redis}
  template:
    metadata:
      labels: {app: blamerank-redis}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:7-alpine
          args: [--appendonly, "yes", --appendfsync, always, --maxmemory, 384mb, --maxmemory-policy, noeviction]
          ports:
            - {name: redis, containerPort: 6379}
          livenessProbe:
            tcpSocket: {port: redis}
          readinessProbe:
            exec:
              command: [redis-cli, -e, ping]
            periodSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 768Mi} # rewriting the AOF forks
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: blamerank-redis
spec:
  selector: {app: blamerank-redis}
  ports:
    - {name: redis, port: 6379}
---
# Redis has no password here, so only this namespace may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: blamerank-redis
spec:
  podSelector:
    matchLabels: {app: blamerank-redis}
  ingress:
    - from:
        - podSelector: {}
