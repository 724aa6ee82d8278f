"""Deployments as GitHub and GitLab report them. Neither has a field that names the service."""

import re
from fnmatch import fnmatchcase
from typing import Any

from blamerank.consumer.events import Change
from blamerank.consumer.identity.aliases import Names
from blamerank.consumer.sources.changes.git import parse_push, repository_of
from blamerank.consumer.sources.changes.objects import Touched
from blamerank.consumer.sources.config import GitConfig
from blamerank.consumer.sources.payload import (
    fingerprint,
    items,
    link,
    mapping,
    moment,
    short,
    text,
)

NOT_PRODUCTION = re.compile(
    r"(?<![a-z0-9])(stag(e|ing)|dev(elopment)?|test(ing)?|qa|uat|sandbox|preview|review|pre-?prod"
    r"|non-?prod|pr-\d+|github-pages)(?![a-z0-9])",
    re.I,
)

# A deployment that is only queued, or waits for approval, has changed nothing yet.
_UNDER_WAY = {"in_progress", "running", "success"}
_FAILED = {"failure", "error", "failed"}
# The wait for an approval is no part of the rollout.
_LONGEST_S = 900.0
_WORD = re.compile(r"[\w.-]+")


def is_deployment(payload: Any) -> bool:
    fields = mapping(payload)
    return isinstance(fields.get("deployment"), dict) or fields.get("object_kind") == "deployment"


def parse_git_event(payload: Any, config: GitConfig, names: Names, received: float) -> list[Change]:
    """A host sends all its events to one address."""
    parse = parse_deployment if is_deployment(payload) else parse_push
    return parse(payload, config, names, received)


def parse_deployment(
    payload: dict[str, Any], config: GitConfig, names: Names, received: float
) -> list[Change]:
    """One change for each status of a production deployment. The engine joins them."""
    host = "gitlab" if "object_kind" in payload else "github"
    deployment = mapping(payload.get("deployment")) or payload
    status = mapping(payload.get("deployment_status"))
    state = text(status.get("state") or payload.get("status"))
    environment = text(deployment.get("environment") or status.get("environment"))[:100]
    if state not in _UNDER_WAY | _FAILED or not _is_watched(environment, deployment, config):
        return []

    repository = repository_of(payload)
    ts = moment(status.get("created_at") or payload.get("status_changed_at")) or received
    created = moment(deployment.get("created_at"))
    extra = mapping(deployment.get("payload"))
    touched = Touched(names, short(extra.get("namespace"), 63))
    stated = [
        extra.get("service"),
        *items(extra.get("services")),
        config.repositories.get(repository),
    ]
    for name in filter(None, map(text, stated)):
        touched.add(name)
    if not touched.sure:
        words = _WORD.findall(f"{text(deployment.get('task'))[:100]} {environment}")
        words = [word for word in words if word != "deploy"]
        touched.guess(text(extra.get("app")), *words, repository.rpartition("/")[2])
    creator = mapping(deployment.get("creator") or payload.get("user"))
    number = deployment.get("id") or payload.get("deployment_id")
    return [
        touched.change(
            ts=ts,
            id=f"{host}-{fingerprint(repository, number, state, environment)}",
            kind="deploy",
            # With no service named, the engine falls back on those that the commit touched.
            services=tuple(sorted(touched.sure))[:100],
            revision=short(deployment.get("sha") or payload.get("short_sha"), 64),
            summary=short(deployment.get("description") or payload.get("commit_title"), 300)
            or f"Deployment of {repository[:200]} to {environment}",
            url=link(status.get("log_url"))
            or link(status.get("target_url") or payload.get("deployable_url")),
            author=short(creator.get("login") or creator.get("name"), 200),
            failed=state in _FAILED,
            started_at=max(created, ts - _LONGEST_S) if created and created < ts else None,
            source=host,
        )
    ]


def _is_watched(environment: str, deployment: dict[str, Any], config: GitConfig) -> bool:
    if config.environments:
        return any(fnmatchcase(environment, pattern) for pattern in config.environments)
    if deployment.get("production_environment") is True:
        return True
    return not (deployment.get("transient_environment") or NOT_PRODUCTION.search(environment))
