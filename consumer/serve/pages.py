"""Renders the pages. Each is one HTML file, with its style and script and no outside assets."""

import base64
import hashlib
import re
from collections.abc import Sequence
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from blamerank.consumer import text
from blamerank.consumer.engine.limits import MAX_VIEWS
from blamerank.consumer.incident_view import (
    IncidentSummary,
    IncidentView,
    VerdictEntry,
    alert_links,
    hit_counts,
    incident_title,
    is_investigation,
    suspects_of,
)
from blamerank.consumer.render import cases, leads, prose, wording
from blamerank.consumer.render.advice import next_steps
from blamerank.consumer.render.moved import is_whole
from blamerank.consumer.render.timeline import timeline
from blamerank.consumer.serve import graph, verdicts
from blamerank.consumer.serve.charts import claims_of, plots, shows
from blamerank.consumer.serve.entities import overview
from blamerank.consumer.serve.links import QueryLinks
from blamerank.consumer.serve.listing import STATES, Filters, listing, urgency
from blamerank.consumer.sources.config import SourcesConfig
from blamerank.scoring.signals import title_of

if TYPE_CHECKING:  # a report is written without loading the service
    from blamerank.consumer.serve.status import Status

_PACKAGE = "blamerank.consumer.serve"
_STYLE, _SCRIPT = (
    files(_PACKAGE).joinpath("templates", name).read_text("utf-8")
    for name in ("page.css", "page.js")
)
_SCRIPT_HASH = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
# Only our own script may run, so outside text stays inert even if it escaped its quoting.
_POLICY = (
    f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{_SCRIPT_HASH}';"
    " img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'"
)


def _printable(value: Any) -> Any:
    """Escaping stops markup, but not terminal escapes and direction marks."""
    return (
        text.printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
    )


def _breakable(name: str) -> Markup:
    """A long name wraps between its parts, before it has to wrap inside one."""
    return Markup("<wbr>").join(
        re.split(r"(?<=[_./:@])(?=\w)|(?<=[a-z0-9])(?=[A-Z])", text.printable(name))
    )


def _with_code(line: str) -> Markup:
    """Messages put settings and commands in backticks."""
    parts = enumerate(re.split("`([^`]+)`", text.printable(line)))
    return Markup().join(Markup("<code>{}</code>").format(p) if i % 2 else p for i, p in parts)


_templates = Environment(
    loader=PackageLoader(_PACKAGE),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_printable,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(breakable=_breakable, as_html=prose.as_html, with_code=_with_code)
_templates.tests.update(shows=shows)
_templates.globals.update(
    style=Markup(_STYLE),
    script=Markup(_SCRIPT),
    policy=_POLICY,
    back="",
    cases=cases,
    count=text.format_count,
    leads=leads,
    PROSE=prose.PROSE,
    text=text,
    title_of=title_of,
    urgency=urgency,
    wording=wording,
)


def incident_page(
    view: IncidentView,
    sources: SourcesConfig | None = None,
    *,
    root: str | None = None,
    takes_verdicts: bool = False,
    pending: str | None = None,
    back: str = "",
    lacked: Sequence[str] = (),
) -> str:
    """With `sources`, queries become links.

    `root` is the relative way to the list's folder; without it, the page is a report. `pending` is
    the cause in a verdict that is not in the view yet. `back` is the query of the list that the
    reader came from. `lacked` is what an investigation did without.
    """
    verdict, asked = view["verdict"], is_investigation(view)
    suspects, drawn, facts = suspects_of(view["lead"]), plots(view), cases.view_facts(view)
    return _templates.get_template("incident.html").render(
        view=view,
        lead=view["lead"],
        title=incident_title(view),
        asked=asked,
        warnings=leads.warnings_of(view["lead"]),
        lacked=lacked,
        suspects=suspects,
        steps=next_steps(view),
        path=graph.blamed_path(view),
        case_of=lambda name: cases.case_of(name, view["lead"], facts),
        overview=overview(view),
        is_whole=is_whole(view),
        calls=graph.callees_by_caller(view),
        plots=drawn,
        claims=claims_of(suspects[0], drawn) if suspects else [],
        timeline=timeline(view),
        alert_links=alert_links(view),
        query_links=QueryLinks(view, sources or SourcesConfig()),
        names=verdicts.known_names(view),
        verdict_match=verdicts.match(view, verdict["root_cause"]) if verdict else None,
        root=root,
        refreshes=root is not None
        and not asked
        and (view["status"] == "open" or pending is not None),
        takes_verdicts=takes_verdicts,
        verdicts_seen=verdicts.fingerprint(view),
        pending=pending,
        back=back,
    )


def list_page(
    summaries: Sequence[IncidentSummary], filters: Filters, hook_url: str, needs_secret: bool
) -> str:
    """An empty list tells the reader to send alerts to `hook_url`."""
    judged, hits = hit_counts(summaries)
    return _templates.get_template("incidents.html").render(
        listing=listing(summaries, filters),
        filters=filters,
        states=STATES,
        total=len(summaries),
        full=len(summaries) >= MAX_VIEWS,
        open_count=sum(summary["status"] == "open" for summary in summaries),
        summaries=summaries,
        judged=judged,
        hits=hits,
        hook_url=hook_url,
        needs_secret=needs_secret,
        root="",
        refreshes=True,
    )


def status_page(status: "Status", now: float) -> str:
    return _templates.get_template("status.html").render(
        status=status, now=now, root="", refreshes=True
    )


def ask_page(at: str = "", service: str = "", problem: str = "") -> str:
    return _templates.get_template("ask.html").render(
        at=at, service=service, problem=problem, root="", refreshes=False
    )


def question_page(
    sent: verdicts.Sent,
    *,
    nearest: str | None = None,
    unseen: VerdictEntry | None = None,
    failure: str | None = None,
) -> str:
    """Asks again about a verdict: for an `unseen` one, a `failure`, or else its unknown name."""
    return _templates.get_template("question.html").render(
        sent=sent, nearest=nearest, unseen=unseen, failure=failure, root="../", refreshes=False
    )


def error_page(title: str, lines: Sequence[str], root: str | None, retries: bool = False) -> str:
    """`root` is the relative way to the list's folder, or None for no link to it."""
    return _templates.get_template("error.html").render(
        title=title, lines=lines, root=root, refreshes=retries
    )
