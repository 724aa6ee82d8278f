"""A call graph from a file: a table with a header, or one `caller,callee` a line."""

import re
from collections.abc import Iterator
from pathlib import Path

from blamerank.consumer.errors import InvalidEventError
from blamerank.consumer.events import MAX_NAME_CHARS
from blamerank.consumer.sources.files.legends import ARROW
from blamerank.consumer.sources.files.numbers import is_numeric
from blamerank.consumer.sources.files.table import find_table, in_file, read_text, split_line

_END = r"[#\s]*({})([_ ]?(service|workload|app|node|name|id))*"
_CALLER = re.compile(_END.format("caller|client|source|src|from|parent|consumer|service"), re.I)
_CALLEE = re.compile(
    _END.format("callee|server|destination|dest|dst|target|to|child|provider|calls|dependency")
    + "|depends[_ ]on",
    re.I,
)
# Proxies and people use these two in opposite senses.
_TWO_WAYED = re.compile(_END.format("upstream|downstream"), re.I)
_NAME = re.compile(r"[^\W\d][\w./-]*")

Pair = tuple[str, str]  # caller, callee


def read_edges(path: Path) -> list[Pair]:
    edges = []
    with in_file(path):
        for line, names in _rows(read_text(path)):
            if len(names) != 2 or not all(map(_is_name, names)):
                raise InvalidEventError(
                    f"line {line}: expected `caller,callee`, or a header that names those columns"
                )
            if all(map(_TWO_WAYED.fullmatch, names)):
                raise InvalidEventError(f"line {line}: name the columns `caller` and `callee`")
            edges.append((names[0].rstrip("."), names[1].rstrip(".")))
        if not edges:
            raise InvalidEventError("it holds no edges")
    # Of names that differ only in case, the lower-case one is kept.
    usual = {name.lower(): name for name in sorted(name for pair in edges for name in pair)}
    return list(dict.fromkeys((usual[a.lower()], usual[b.lower()]) for a, b in edges))


def _is_name(cell: str) -> bool:
    return len(cell) <= MAX_NAME_CHARS and any(map(str.isalnum, cell)) and not cell.isdigit()


def _rows(text: str) -> Iterator[tuple[int, list[str]]]:
    table = find_table(text, lambda cells: _ends(cells) is not None)
    # Further down, `client,server` is a call between two services of those names.
    below_edges = table and any(_is_pair(_bare(line)) for line in table.titles)
    if table and not below_edges and (ends := _ends(table.header)):
        for line, row in zip(table.lines, table.rows, strict=True):
            yield line, [row[at] for at in ends]
        return
    for line, content in enumerate(text.splitlines(), 1):
        names = _bare(content)
        if {name.lower() for name in names} == {"caller", "callee"}:
            raise InvalidEventError(f"line {line}: the header stands below the first edges")
        if names:
            yield line, names


def _is_pair(cells: list[str]) -> bool:
    return len(cells) == 2 and all(map(_NAME.fullmatch, cells))


def _ends(cells: list[str]) -> tuple[int, int] | None:
    callers = [at for at, cell in enumerate(cells) if _CALLER.fullmatch(cell)]
    callees = [at for at, cell in enumerate(cells) if _CALLEE.fullmatch(cell)]
    callers.sort(key=lambda at: cells[at].lower() == "service")
    return (callers[0], callees[0]) if callers and callees else None


def _bare(line: str) -> list[str]:
    """The names on a line without a header. A number after them is a weight."""
    if line.lstrip().startswith("#"):
        return []
    if ARROW.search(line):
        return [name.strip('";') for name in ARROW.split(line.strip())]
    cells = max((split_line(line, delimiter) for delimiter in ",;\t|"), key=len)
    names = [cell for cell in cells if cell]
    return names[:2] if all(map(is_numeric, names[2:])) else names
