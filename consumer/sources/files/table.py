"""A CSV file as people and spreadsheets save it, cut into rows."""

import codecs
import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from blamerank.consumer.errors import BlamerankError, InvalidEventError
from blamerank.consumer.text import uncoloured

_DELIMITERS = ",;\t|"
# Code fences, Excel's line that names the delimiter, and invisible characters.
_WRAPPING = re.compile(r"^```\w*|\Asep=.|[\0\u200b\ufeff]", re.M)
_TITLE_LINES = 50  # how far down a header is looked for


class Table(NamedTuple):
    """Every row is as wide as the header. `lines` has each row's line number."""

    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    titles: list[str]  # the lines above the header

    def column(self, at: int) -> list[str]:
        return [row[at] for row in self.rows]


def read_text(path: Path) -> str:
    """A file's text, with one spelling for each letter and nothing that only wraps it."""
    return _WRAPPING.sub("", unicodedata.normalize("NFKC", uncoloured(_decode(path))))


def _decode(path: Path) -> str:
    """As spreadsheets save it: UTF-8, UTF-16 with a BOM, or Windows-1252."""
    try:
        data = path.read_bytes()
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return data.decode("utf-16")
        try:
            return data.decode("utf-8-sig")
        except UnicodeDecodeError:
            return data.decode("cp1252")
    except (OSError, UnicodeError) as error:
        raise BlamerankError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None


def find_table(text: str, is_header: Callable[[list[str]], bool]) -> Table | None:
    """The first header, and the rows under it. Titles and comments are passed over."""
    lines = io.StringIO(text, newline=None).readlines()
    for skipped, line in enumerate(lines[:_TITLE_LINES]):
        splits = [(split_line(line, delimiter), delimiter) for delimiter in _DELIMITERS]
        if headers := [split for split in splits if is_header(split[0])]:
            header, delimiter = max(headers, key=lambda split: len(split[0]))
            return _table(header, delimiter, lines, skipped + 1)
    return None


def split_line(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _table(header: list[str], delimiter: str, lines: list[str], start: int) -> Table:
    table, width = Table(header, [], [], lines[: start - 1]), len(header)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        row, line = [cell.strip() for cell in cells], start + reader.line_num
        if not any(row) or row == header or row[0].startswith("#"):
            continue
        if any(row[width:]):
            raise InvalidEventError(f"line {line}: it has {len(row)} cells, and the header {width}")
        table.rows.append(row[:width] + [""] * (width - len(row)))
        table.lines.append(line)
    return table


@contextmanager
def at_line(line: int) -> Iterator[None]:
    try:
        yield
    except InvalidEventError as error:
        raise InvalidEventError(f"line {line}: {error}") from None


@contextmanager
def in_file(path: Path) -> Iterator[None]:
    try:
        yield
    except (InvalidEventError, csv.Error) as error:
        raise BlamerankError(f"{path}: {error}") from None
