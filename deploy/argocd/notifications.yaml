# A patch for Argo CD's notification settings. It adds to yours and replaces none:
#   kubectl -n argocd patch configmap argocd-notifications-cm --patch-file deploy/argocd/notifications.yaml
# Put the token in argocd-notifications-secret, under the key `blamerank-token`, and annotate each
# Application or AppProject with:
#   notifications.argoproj.io/subscribe.on-blamerank-sync.blamerank: ""
data:
  service.webhook.blamerank: |
    url: http://blamerank.blamerank:8080/hooks/change
    headers:
      - {name: Content-Type, value: application/json}
      - {name: Authorization, value: Bearer $blamerank-token}
  # Not `on-deployed`: that waits for the application to be healthy, so it misses the bad deploys.
  trigger.on-blamerank-sync: |
    - when: app.status.operationState != nil and app.status.operationState.phase in ['Succeeded', 'Failed', 'Error']
      oncePer: app.status.operationState.startedAt
      send: [blamerank-sync]
    # With waves or hooks, a sync runs until its workloads are healthy, which a bad one never is.
    - when: >-
        app.status.operationState != nil and app.status.operationState.phase == 'Running'
        and app.status.operationState.syncResult != nil
        and app.status.operationState.syncResult.resources != nil
        and any(app.status.operationState.syncResult.resources,
        {.kind in ['Deployment', 'StatefulSet', 'DaemonSet', 'Rollout'] and .hookPhase == 'Running'})
      send: [blamerank-sync]
  template.blamerank-sync: |
    webhook:
      blamerank:
        method: POST
        body: |
          {
            "kind": "Application",
            "metadata": {"name": {{toJson .app.metadata.name}}},
            "spec": {"destination": {"namespace": {{toJson .app.spec.destination.namespace}}}},
            "status": {"operationState": {{toJson .app.status.operationState}}}
          }
