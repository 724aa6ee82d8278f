"""The MCP server: flat arguments and plain text, which every client can use."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Annotated

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.transport_security import TransportSecuritySettings
from mcp.types import ToolAnnotations
from pydantic import BeforeValidator
from starlette.applications import Starlette

from blamerank.consumer.errors import BlamerankError
from blamerank.consumer.incident_view import IncidentView
from blamerank.consumer.render import briefing, lookups
from blamerank.consumer.serve import verdicts
from blamerank.consumer.serve.investigator import Investigator
from blamerank.consumer.settings import Settings
from blamerank.consumer.streams.connection import REDIS_ERRORS
from blamerank.consumer.streams.store import Store
from blamerank.consumer.text import flatten, format_time

_INSTRUCTIONS = (
    "Ranked root-cause leads for alerts, computed from metrics, the call graph and deploys."
    " Call get_leads first when investigating an alert, then check its suspects."
    " They can be wrong: what_moved, get_series and get_logs show all that was seen."
    " If no alert fired, or it was before blamerank ran, call investigate."
)


def _or(default: object) -> BeforeValidator:
    """Some clients send null for each optional argument that the model left out."""
    return BeforeValidator(lambda value: default if value is None else value)


Text = Annotated[str, _or("")]
Flag = Annotated[bool, _or(False)]
Page = Annotated[int, _or(1)]


@contextmanager
def _as_tool_errors() -> Iterator[None]:
    try:
        yield
    except BlamerankError as error:
        raise ToolError(flatten(str(error), 1000)) from None
    except REDIS_ERRORS:
        raise ToolError("Redis is not answering; try again shortly") from None


def build_server(
    store: Store | None, settings: Settings, investigator: Investigator | None = None
) -> MCPServer:
    """Without a `store`, only investigations work. Over stdio, no `investigator` is given."""
    server: MCPServer = MCPServer(
        "blamerank", instructions=_INSTRUCTIONS, version=version("blamerank"), log_level=None
    )
    reads = server.tool(annotations=ToolAnnotations(read_only_hint=True), structured_output=False)
    prefix = store.keys.prefix if store else settings.served[0]
    investigator = investigator or Investigator(settings, prefix, is_local=True)

    def stored() -> Store:
        if store is None:
            raise BlamerankError(
                "no Redis to talk to, so there are no incidents: call investigate, or start"
                " blamerank mcp with --redis URL"
            )
        return store

    async def find(name: str) -> IncidentView:
        if not name and store is None:
            name = next(reversed(investigator.views), "")
        return investigator.views.get(name) or await stored().find_incident(name)

    def link(incident_id: str) -> str:
        """A line that says where a person can see the incident."""
        if view := investigator.views.get(incident_id):
            return (
                f"Page: 'blamerank ask --at {format_time(view['opened'])} --report FILE' writes it."
            )
        if url := settings.page_url(prefix, incident_id):
            return f"Page: {url}"
        return f"Page: 'blamerank report {incident_id}' writes it; set public_url for a link."

    @reads
    async def list_incidents(limit: Annotated[int, _or(10)] = 10, open_only: Flag = False) -> str:
        """List recent incidents, the latest first, each with its id, first suspect and warnings."""
        with _as_tool_errors():
            summaries = await stored().summaries()
        wanted = [s for s in summaries if s["status"] == "open" or not open_only]
        return briefing.incident_list(wanted, min(max(limit, 1), 50), link("ID"))

    @reads
    async def get_leads(incident_id: Text = "", alert_id: Text = "") -> str:
        """Get the ranked suspects of an incident (default: the latest), with evidence."""
        with _as_tool_errors():
            view = await find(incident_id or alert_id)
        return briefing.leads_text(view, link(view["id"]))

    @reads
    async def explain_lead(incident_id: Text = "", service: Text = "") -> str:
        """Get the evidence and confirming queries for any service or node/NAME (default: the
        first suspect), or the reason why it was ruled out."""
        with _as_tool_errors():
            view = await find(incident_id)
            return briefing.explanation(
                view, verdicts.entity_meant(view, service), link(view["id"])
            )

    async def about(incident_id: str, service: str) -> tuple[IncidentView, str]:
        view = await find(incident_id)
        return view, verdicts.entity_meant(view, service) if service.strip() else ""

    @reads
    async def what_moved(
        incident_id: Text = "", service: Text = "", kpi: Text = "", kind: Text = "", page: Page = 1
    ) -> str:
        """List everything that moved or changed, suspect or not, the strongest first, with why it
        was set aside. Filter by service, part of a kpi's name, or kind: shift, gap, instance,
        condition, log, alert or change."""
        with _as_tool_errors():
            view, name = await about(incident_id, service)
            return lookups.what_moved(view, name, kpi, kind, page, link(view["id"]))

    @reads
    async def get_series(
        incident_id: Text = "", service: Text = "", kpi: Text = "", page: Page = 1
    ) -> str:
        """Get a short table of values before and after the onset: of all of a service's series,
        or of one kpi (such as cpu or latency) across services."""
        with _as_tool_errors():
            view, name = await about(incident_id, service)
            return lookups.series_text(view, name, kpi, page, link(view["id"]))

    @reads
    async def get_logs(
        incident_id: Text = "", service: Text = "", contains: Text = "", page: Page = 1
    ) -> str:
        """Get an incident's warnings and errors, with counts and an example of each kind: all,
        those that a service wrote or is named in, or those that contain some text."""
        with _as_tool_errors():
            view, name = await about(incident_id, service)
            return lookups.logs_text(view, name, contains, page, link(view["id"]))

    @reads
    async def get_trace(incident_id: Text = "", trace_id: Text = "", page: Page = 1) -> str:
        """Get an example trace as a tree of spans, with times and errors (default: one that shows
        the first suspect's trouble). explain_lead gives the ids."""
        with _as_tool_errors():
            view = await find(incident_id)
            return lookups.trace_text(view, trace_id, page, link(view["id"]))

    @reads
    async def list_services(incident_id: Text = "", page: Page = 1) -> str:
        """List the services and nodes: what each calls, and whether it moved or is not measured."""
        with _as_tool_errors():
            view = await find(incident_id)
            return lookups.services_text(view, page, link(view["id"]))

    @reads
    async def investigate(at: Text = "", service: Text = "", prometheus: Text = "") -> str:
        """Rank the causes of trouble at any moment, straight from Prometheus, with no alert.
        at: such as "15m ago" or an RFC 3339 time (default: now). service: where the trouble
        showed, if known. prometheus: its URL, only if this server has none configured."""
        with _as_tool_errors():
            answer = await investigator.run(at, service, prometheus)
        return briefing.investigation_text(
            answer.view, answer.lacked, answer.found, link(answer.view["id"])
        )

    async def record_verdict(
        incident_id: str, root_cause: str, note: Text = "", force: Flag = False
    ) -> str:
        """Record the service or node/NAME confirmed as an incident's cause. It informs later
        rankings. A name that looks like a typo is refused unless force is true."""
        with _as_tool_errors():
            return await verdicts.record(
                stored(), incident_id, root_cause, note, force, "set force"
            )

    if settings.allow_verdicts:
        writes = ToolAnnotations(read_only_hint=False, destructive_hint=False, idempotent_hint=True)
        server.tool(annotations=writes, structured_output=False)(record_verdict)
    return server


def http_app(server: MCPServer) -> Starlette:
    """Stateless, so that any worker can answer any request. `Access` checks the origin."""
    security = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    return server.streamable_http_app(
        stateless_http=True, json_response=True, transport_security=security
    )
