"""Pushes from GitHub, Gitea, Forgejo and GitLab."""

import re
from fnmatch import fnmatchcase
from typing import Any

from blamerank.consumer.errors import InvalidEventError
from blamerank.consumer.events import Change
from blamerank.consumer.identity.aliases import Names
from blamerank.consumer.identity.names import stems
from blamerank.consumer.sources.changes.objects import Touched
from blamerank.consumer.sources.config import GitConfig
from blamerank.consumer.sources.payload import fingerprint, items, link, mapping, short, text

# Folders that sort a repository, and are never a service's own.
_LAYOUT = re.compile(
    r"apps?|applications|charts|cmd|components|(micro)?services|packages|src|internal|pkg|libs?"
    r"|bases?|overlays|clusters?|envs?|environments|namespaces|tenants|releases|templates"
    r"|deploy(ments?)?|manifests|k8s|kubernetes|kustomize|helm|gitops|infra(structure)?"
    r"|prod(uction)?|\..*"
)
# Manifests for these are not what the watched system runs.
_ELSEWHERE = re.compile(r"stag(e|ing)|dev(elopment)?|qa|uat|sandbox|preview|preprod")
_HOLDERS = {"apps", "charts", "cmd", "components", "microservices", "packages", "services"}
_MANIFEST = re.compile(r"(.+)\.ya?ml")
_MAX_PATHS = 20_000
_GITHUB_COMMIT_LIMIT = 2048


def parse_push(payload: Any, config: GitConfig, names: Names, received: float) -> list[Change]:
    """One change for a push to a deployed branch, dated now: commits carry older times."""
    if not isinstance(payload, dict):
        raise InvalidEventError("expected a push event, as a JSON object")
    project = mapping(payload.get("project")) or mapping(payload.get("repository"))
    if not (project or "ref" in payload or "zen" in payload):
        raise InvalidEventError("expected a push event, with `ref` and `after`")
    default = text(project.get("default_branch"))
    branches = config.branches or ((default,) if default else ("main", "master"))
    ref, after = text(payload.get("ref")), text(payload.get("after"))
    if not after.strip("0") or not any(fnmatchcase(ref, f"refs/heads/{b}") for b in branches):
        return []

    repository = repository_of(payload)
    commits = [mapping(commit) for commit in items(payload.get("commits"))]
    # The senders disagree on the order of commits, so the head is found by its id.
    head = next((c for c in commits if c.get("id") == after), mapping(payload.get("head_commit")))
    paths = [
        text(path)
        for commit in commits or [head]
        for key in ("added", "modified", "removed")
        for path in items(commit.get(key))
    ]
    total = payload.get("total_commits") or payload.get("total_commits_count")
    total = max(total if isinstance(total, int) else 0, len(commits))
    summary = (
        text(head.get("message")).split("\n")[0][:300] or f"Push to {ref[len('refs/heads/') : 300]}"
    )
    cut = total > len(commits) or total >= _GITHUB_COMMIT_LIMIT or len(set(paths)) > _MAX_PATHS
    touched = Touched(names)
    for path in sorted(set(paths))[:_MAX_PATHS]:
        _add_path(touched, path, repository, config)
    if cut or not paths:  # files were left out, so any service may have changed
        _add_repository(touched, repository, config)
    author = mapping(head.get("author")).get("name") or mapping(payload.get("pusher")).get("name")
    return [
        touched.change(
            ts=received,
            id=f"git-{fingerprint(repository, ref, payload.get('before'), after)}",
            kind="commit",
            revision=after[:64],
            summary=summary + (f" (and {total - 1} more)" if total > 1 else ""),
            url=link(head.get("url") or payload.get("compare") or payload.get("compare_url")),
            author=short(author or payload.get("user_name"), 200),
            source="git",
            partial=(cut or not paths) and repository not in config.repositories,
        )
    ]


def repository_of(payload: dict[str, Any]) -> str:
    """`owner/name`, wherever the host puts it."""
    project = mapping(payload.get("project")) or mapping(payload.get("repository"))
    return text(
        project.get("path_with_namespace") or project.get("full_name") or project.get("name")
    )


def _add_repository(touched: Touched, repository: str, config: GitConfig) -> None:
    if repository in config.repositories:
        touched.guess(config.repositories[repository])
    elif config.paths:
        for service in config.paths.values():
            touched.guess(service)
    else:
        touched.guess(repository.rpartition("/")[2])


def _add_path(touched: Touched, path: str, repository: str, config: GitConfig) -> None:
    if repository in config.repositories:
        _add_repository(touched, repository, config)
    elif config.paths:
        for pattern, service in config.paths.items():
            if fnmatchcase(path, pattern) or fnmatchcase(path, pattern.strip("/") + "/*"):
                touched.guess(service)
    else:
        *folders, file = path.split("/")
        manifest = _MANIFEST.fullmatch(file)
        if manifest and any(map(_ELSEWHERE.fullmatch, folders)):
            return
        own = [name for name in folders if name and not _LAYOUT.fullmatch(name)]
        # In a source tree the outer folder is the service. Manifests are sorted by cluster and
        # namespace first, so there it is the inner one, or else the file.
        guesses = [*own[::-1], *stems(manifest[1][:100])] if manifest else own[:2]
        touched.guess(*guesses)
        if not (own and folders[0] in _HOLDERS):  # or the repository is a single service
            _add_repository(touched, repository, config)
