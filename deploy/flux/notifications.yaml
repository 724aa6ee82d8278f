apiVersion: notification.toolkit.fluxcd.io/v1beta3
kind: Provider
metadata:
  name: blamerank
spec:
  type: generic-hmac
  address: http://blamerank.blamerank:8080/hooks/flux
  secretRef: {name: blamerank} # its key `token` signs each event
---
apiVersion: notification.toolkit.fluxcd.io/v1beta3
kind: Alert
metadata:
  name: blamerank
spec:
  providerRef: {name: blamerank}
  eventSeverity: info
  eventSources: # add an entry with `namespace` for objects outside flux-system
    - {kind: Kustomization, name: "*"}
    - {kind: HelmRelease, name: "*"}
