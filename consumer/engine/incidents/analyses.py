"""Rankings for alerts and incidents. Those that would measure the same share one measurement."""

import math

from blamerank.consumer.engine.failures import Failures, Stage
from blamerank.consumer.engine.incidents.register import TrackerState
from blamerank.consumer.engine.leads.findings import Analysis, Finding
from blamerank.consumer.engine.leads.timing import RECENT_S
from blamerank.consumer.engine.settings import EngineSettings
from blamerank.consumer.engine.state.clock import Clock
from blamerank.consumer.engine.state.system import RankRequest, System
from blamerank.scoring.profiles import RANKERS

# Every measurement has its times rounded up to these steps, so the alerts of a storm ask for the
# same one, and an alert gets the same ranking whether or not it is in a storm.
_NOW_STEP_S, _BEGAN_STEP_S = 5.0, 15.0


class Analyses:
    def __init__(
        self,
        system: System,
        clock: Clock,
        settings: EngineSettings,
        state: TrackerState,
        failures: Failures,
    ) -> None:
        self.settings, self._failures = settings, failures
        self._system, self._clock, self._state = system, clock, state
        self._latest: tuple[object, Analysis] | None = None

    @property
    def groups_alerts(self) -> bool:
        return not RANKERS[self.settings.profile].is_reference

    def measurement_for(self, request: RankRequest) -> RankRequest:
        """All of the request that measuring depends on."""
        newest = self._clock.now
        if newest is None or not self.groups_alerts:
            return request
        now = request.now
        if now > newest:
            now = newest + _rounded_up(now - newest, _NOW_STEP_S)
        # The symptoms matter only if they are new names, or if their samples may begin too late.
        index = self._system.layout.index
        if newest - request.began > RECENT_S or any(name not in index for name in request.symptoms):
            return request._replace(now=now)
        began = min(newest + _rounded_up(request.began - newest, _BEGAN_STEP_S), now)
        return RankRequest(now, began)

    def find(self, request: RankRequest) -> Finding:
        """The ranking, or else a finding that says what failed."""
        stage: Stage = "detecting"
        try:
            analysis = self._analysis(self.measurement_for(request))
            stage = "ranking"
            return self._find(analysis, request)
        except Exception as error:
            return Finding.failed(request.now, self._failures.note(stage, error))

    def _find(self, analysis: Analysis, request: RankRequest) -> Finding:
        """A ranking that does not hand these symptoms the cause of some other trouble."""
        top = analysis.unconnected_first(request)
        is_claimed = self.groups_alerts and any(
            top in incident.announced
            and incident.finding.connection != "unconnected"
            and incident.symptoms != list(request.symptoms)
            for incident in (self._state.open.values() if top else ())
        )
        return analysis.find(request, top if is_claimed else None)

    def release(self) -> None:
        """Free the latest measurement, which holds a copy of every window."""
        self._latest = None

    def _analysis(self, request: RankRequest) -> Analysis:
        system, clock = self._system, self._clock
        key = request, system.version, system.history.version, clock.now, self.settings
        if self._latest is None or self._latest[0] != key:
            self.release()
            self._latest = key, Analysis(system, clock, self.settings, request)
            self._state.ranked += 1
        return self._latest[1]


def _rounded_up(seconds: float, step_s: float) -> float:
    return math.ceil(seconds / step_s) * step_s
