"""The MCP server: flat arguments and plain text, which every client can use."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.transport_security import TransportSecuritySettings
from mcp.types import ToolAnnotations
from starlette.applications import Starlette

from blamerank.consumer.errors import BlamerankError
from blamerank.consumer.incident_view import IncidentView
from blamerank.consumer.render import briefing
from blamerank.consumer.serve import verdicts
from blamerank.consumer.serve.investigator import Investigator
from blamerank.consumer.settings import Settings
from blamerank.consumer.streams.connection import REDIS_ERRORS
from blamerank.consumer.streams.store import Store
from blamerank.consumer.text import flatten, format_time

_INSTRUCTIONS = (
    "Ranked root-cause leads for alerts, computed from metrics, the call graph and deploys."
    " Call get_leads first when investigating an alert, then confirm the leads with your own tools."
    " If no alert fired, or it was before blamerank ran, call investigate."
)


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

    def page(incident_id: str) -> str:
        """A line that says where a person can see the incident."""
        if view := investigator.views.get(incident_id):
            return (
                f"Page: 'blamerank ask --at {format_time(view['opened'])} --report FILE' writes it."
            )
        if url := settings.page_url(prefix, incident_id):
            return f"Page: {url}"
        return f"Page: 'blamerank report {incident_id}' writes it; set public_url for a link."

    @reads
    async def list_incidents(limit: int = 10, open_only: bool = False) -> str:
        """List recent incidents, the latest first, each with its id, first suspect and warnings."""
        with _as_tool_errors():
            summaries = await stored().summaries()
        wanted = [s for s in summaries if s["status"] == "open" or not open_only]
        return briefing.incident_list(wanted, min(max(limit, 1), 50), page("ID"))

    @reads
    async def get_leads(incident_id: str = "", alert_id: str = "") -> str:
        """Get the ranked suspects of an incident (default: the latest), with evidence."""
        with _as_tool_errors():
            view = await find(incident_id or alert_id)
        return briefing.leads_text(view, page(view["id"]))

    @reads
    async def explain_lead(incident_id: str = "", service: str = "") -> str:
        """Get the evidence and confirming queries for any service or node/NAME (default: the
        first suspect), or the reason why it was ruled out."""
        with _as_tool_errors():
            view = await find(incident_id)
            return briefing.explanation(
                view, verdicts.entity_meant(view, service), page(view["id"])
            )

    @reads
    async def investigate(at: str = "", service: str = "", prometheus: str = "") -> str:
        """Rank the causes of trouble at any moment, straight from Prometheus, with no alert.
        at: such as "15m ago" or an RFC 3339 time (default: now). service: where the trouble
        showed, if known. prometheus: its URL, only if this server has none configured."""
        with _as_tool_errors():
            answer = await investigator.run(at, service, prometheus)
        return briefing.investigation_text(
            answer.view, answer.lacked, answer.found, page(answer.view["id"])
        )

    async def record_verdict(
        incident_id: str, root_cause: str, note: str = "", force: bool = False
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
