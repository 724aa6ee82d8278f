"""The Kubernetes objects that a delivery tool applied, as the services that they change."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from blamerank.consumer.events import MAX_CHANGED_SERVICES, MAX_GUESSES, Change, ChangeKind
from blamerank.consumer.identity.aliases import Names
from blamerank.consumer.identity.names import TOOL_NAMESPACES, owner_of, stems

_MAX_GROUPS = 1000  # each is matched again at every ranking
WORKLOADS = {"Deployment", "StatefulSet", "DaemonSet", "Rollout", "DeploymentConfig"}
# These run pods too, but a one-off migration or an umbrella chart is no service.
_RUNNERS = {"CronJob", "Job", "HelmRelease"}
# These watch or deliver workloads. Changing one changes nothing that serves a request.
_BYSTANDERS = {
    *("Kustomization", "Application", "ApplicationSet", "AppProject", "Namespace"),
    *("GitRepository", "OCIRepository", "HelmRepository", "HelmChart", "Bucket"),
    *("ImagePolicy", "ImageRepository", "ImageUpdateAutomation", "Alert", "Provider", "Receiver"),
    *("PrometheusRule", "ServiceMonitor", "PodMonitor", "Probe", "ScrapeConfig"),
    *("AlertmanagerConfig", "PrometheusServiceLevel", "ServiceLevelObjective", "AnalysisTemplate"),
    *("VMRule", "VMServiceScrape", "VMPodScrape", "GrafanaDashboard", "GrafanaDatasource"),
}


class Applied(NamedTuple):
    kind: str
    namespace: str | None
    name: str


@dataclass
class Touched:
    """What one change touched, as the `services` and `guesses` of its event."""

    names: Names
    namespace: str | None = None
    sure: set[str] = field(default_factory=set)
    groups: set[tuple[str, ...]] = field(default_factory=set)

    def add(self, name: str) -> None:
        """A service, whether or not anything else is known of it."""
        self.sure.add(self._spelt(name))

    def guess(self, *alternatives: str | None) -> None:
        """Names that one changed thing may go by. Only a known one will count."""
        if group := tuple(dict.fromkeys(self._spelt(name) for name in alternatives if name)):
            self.groups.add(group[:MAX_GUESSES])

    def guess_release(self, release: str) -> None:
        """A Helm release's workloads are usually named `RELEASE` or `RELEASE-...`."""
        self.guess(release, f"{release}-*")

    def change(self, **fields: Any) -> Change:
        groups = sorted(group for group in self.groups if group[0] not in self.sure)
        fields["partial"] = fields.get("partial") or len(groups) > _MAX_GROUPS
        groups = groups[:_MAX_GROUPS]
        services = sorted(self.sure.union(group[0] for group in groups))
        fields.setdefault("services", tuple(services[:MAX_CHANGED_SERVICES]))
        namespace = self.namespace[:63] if self.namespace else None
        return Change(namespace=namespace, guesses=tuple(groups), **fields)

    def _spelt(self, name: str) -> str:
        return self.names.resolve(name, self.namespace).name


def by_namespace(objects: Iterable[Applied], names: Names) -> list[tuple[ChangeKind, Touched]]:
    """One item per namespace in which something that matters changed."""
    found: dict[str | None, Touched] = {}
    deployed = set()
    for kind, namespace, name in objects:
        if kind in _BYSTANDERS:
            continue
        if kind == "HelmRelease" and namespace in TOOL_NAMESPACES:
            namespace = None
        touched = found.setdefault(namespace, Touched(names, namespace))
        if kind in WORKLOADS:
            touched.add(name)
        elif kind == "HelmRelease":
            touched.guess_release(name)
        elif namespace is not None:
            touched.guess(name, owner_of(name), *stems(name))
        if kind in WORKLOADS or kind in _RUNNERS:
            deployed.add(namespace)
    if len(found) > 1 and None in found and None not in deployed:
        del found[None]  # cluster-wide objects come along with nearly every application
    return [("deploy" if key in deployed else "config", touched) for key, touched in found.items()]
