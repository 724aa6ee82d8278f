"""Terminal output. Everything printed goes through `plain`, so outside text stays text."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import orjson
from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from blamerank.consumer.leads import Candidate, Lead, dump_lead
from blamerank.consumer.render.cases import case_of, lead_facts
from blamerank.consumer.render.leads import (
    say_check,
    say_evidence,
    say_other_moves,
    say_path,
    say_probability,
    say_similar,
    say_status,
    say_suspect,
    say_unseen,
    warnings_of,
)
from blamerank.consumer.text import flatten, format_time, mention

out = Console(highlight=False, markup=False, emoji=False)
err = Console(highlight=False, markup=False, emoji=False, stderr=True, soft_wrap=True)

_MAX_ALSO_MOVED = 5
_STYLES = {"high": "bold red", "medium": "yellow", "low": "dim"}


def plain(text: str, style: str = "") -> Text:
    return Text(flatten(text, 1000), style)


def note(text: str) -> None:
    err.print(plain(text))


def print_json(value: object) -> None:
    print_bytes(orjson.dumps(value, option=orjson.OPT_INDENT_2))


def print_bytes(line: bytes) -> None:
    sys.stdout.buffer.write(line + b"\n")
    sys.stdout.buffer.flush()


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0), pad_edge=False, show_edge=False)
    for column in columns:
        table.add_column(plain(column), overflow="fold")
    for row in rows:
        table.add_row(*(plain(cell) if isinstance(cell, str) else cell for cell in row))
    out.print(plain(title, "bold"), table, "", sep="\n")


def print_lead(lead: Lead, as_json: bool = False) -> None:
    if as_json:
        print_bytes(dump_lead(lead))
        return
    where = f" on {lead['symptom']}" if lead["symptom"] else ""
    revised = f", revision {lead['revision']}" if lead["revision"] > 1 else ""
    severity = lead["alert"]["severity"] if "alert" in lead else None
    title = f"{format_time(lead['ts'])} {lead['alert_name']}{where}"
    title += f" [{severity}]" if severity else ""
    out.print(plain(f"{title} ({lead['alert_id']}, {lead['incident_id']}{revised})", "bold"))
    for warning in warnings_of(lead):
        out.print(plain(f"Warning: {warning}", "yellow"))
    if runbook := lead["alert"]["links"].get("runbook") if "alert" in lead else None:
        out.print(plain(f"Runbook: {runbook}"), soft_wrap=True)
    for line in (*map(say_similar, lead["similar"]), *say_unseen(lead)):
        out.print(plain(line))
    rows = [
        (
            str(position),
            _name(candidate, "bold" if position == 1 else ""),
            f"{candidate['score']:.2f}",
            _confidence(candidate),
            _evidence(candidate, lead),
        )
        for position, candidate in enumerate(lead["candidates"], 1)
    ]
    if rows:
        print_table(say_status(lead), ["#", "suspect", "score", "confidence", "evidence"], rows)
    else:
        out.print(plain(say_status(lead)), "", sep="\n")
    listed = {candidate["service"] for candidate in lead["candidates"]}
    others = [f"Also moved: {line}" for line in say_other_moves(lead, listed)]
    if lines := [*say_check(lead), *others[:_MAX_ALSO_MOVED]]:
        out.print(*map(plain, lines), "", sep="\n")


def _name(candidate: Candidate, style: str) -> Text:
    """Its namespace goes below it, which leaves the evidence more of the width."""
    name = candidate["service"]
    where = say_suspect(candidate).removeprefix(mention(name)).lstrip(", ")
    return Text("\n").join([plain(name, style), *[plain(where, "dim")] * bool(where)])


def _evidence(candidate: Candidate, lead: Lead) -> Text:
    case = case_of(candidate["service"], lead, lead_facts(lead))
    return Text("\n").join(map(plain, [*say_evidence(candidate, case), say_path(candidate)]))


def _confidence(candidate: Candidate) -> Text:
    text: str = candidate["confidence"]
    if "probability" in candidate:
        text += f" {say_probability(candidate['probability'])}"
    return plain(text, _STYLES[candidate["confidence"]])


@contextmanager
def progress(task: str, total: int | None = None) -> Iterator[Callable[[], None]]:
    """A bar on stderr while it is a terminal. Yields the function that moves it one step."""
    with Progress(
        console=err, transient=True, disable=not err.is_terminal, redirect_stdout=False
    ) as bar:
        handle = bar.add_task(task, total=total)
        yield lambda: bar.advance(handle)
