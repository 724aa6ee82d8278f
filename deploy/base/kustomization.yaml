apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: blamerank
resources:
  - namespace.yaml
  - blamerank.yaml
  - redis.yaml
configMapGenerator:
  - name: blamerank
    files: [blamerank.toml]
