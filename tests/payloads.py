"""Payloads in the shapes that real senders use."""

NOW = 1_700_001_500.0  # 2023-11-14T22:38:20Z
SHA = "9f2c1ab" + "0123456789abcdef" * 2 + "0"


def alert(**fields):
    return {
        "status": "firing",
        "labels": {"alertname": "HighErrorRate", "deployment": "frontend", "namespace": "shop"},
        "annotations": {"summary": "Too many errors"},
        "startsAt": "2023-11-14T22:37:20.123456789Z",
        "endsAt": "0001-01-01T00:00:00Z",
        "fingerprint": "abc123",
    } | fields


def envelope(*alerts, **fields):
    return {
        "version": "4",
        "status": "firing",
        "truncatedAlerts": 0,
        "routeLabels": {},
        "alerts": list(alerts),
    } | fields


def flux(
    kind="Kustomization", reason="Progressing", message="Deployment/shop/cart configured", **fields
):
    return {
        "involvedObject": {
            "kind": kind,
            "namespace": "flux-system",
            "name": "cart" if kind == "HelmRelease" else "apps",
        },
        "severity": "info",
        "timestamp": "2023-11-14T22:34:50Z",
        "reason": reason,
        "message": message,
        "reportingController": "kustomize-controller",
        "metadata": {"revision": f"main@sha1:{SHA}"},
    } | fields


def commit(sha=SHA, *paths):
    return {
        "id": sha,
        "message": f"Change {sha[:3]}\n\nThe body.",
        "timestamp": "2020-01-01T00:00:00Z",
        "url": f"https://git.example/c/{sha}",
        "author": {"name": "dev"},
        "added": [],
        "modified": list(paths or ["services/cart/main.go"]),
        "removed": None,
    }


def push(**fields):
    repository = {"full_name": "acme/shop", "default_branch": "main"}
    return {
        "ref": "refs/heads/main",
        "before": "1" * 40,
        "after": SHA,
        "repository": repository,
        "commits": [commit()],
    } | fields
