"""A table as series: wide, with a column for each, or long, with labels on every row."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import tzinfo
from typing import NamedTuple

from blamerank.consumer.errors import InvalidEventError
from blamerank.consumer.sources.files import legends
from blamerank.consumer.sources.files.kpis import any_kpi, known_kpi
from blamerank.consumer.sources.files.legends import METRIC_LABELS, Legend
from blamerank.consumer.sources.files.numbers import (
    has_decimal_comma,
    is_missing,
    is_numeric,
    read_numbers,
)
from blamerank.consumer.sources.files.table import Table
from blamerank.consumer.sources.files.times import read_times
from blamerank.consumer.text import flatten

_TIME = re.compile(
    r"[#@_ ]*(time|time[_ ]?stamp|ts|date[_ ]?time|date|unix[_ ]?time|epoch)"
    r"(?:[_ ](?:utc|s|ms|ns))?(\.\d+| \d+| ?\(.*\))?",
    re.I,
)
_ROW_NUMBER = re.compile(r"|#|index|id|row|no\.?|unnamed: \d+", re.I)
_SUMMARY = re.compile(
    r"((grand |sub-?)?totals?|sum|average|avg|mean|median|min(imum)?|max(imum)?|count):?", re.I
)
_SUBJECT = re.compile(
    r"service([_ .]?name)?|app(lication)?|workload|deployment|pod|container|job|name|host|node"
    rf"|instance|{'|'.join((*METRIC_LABELS, *legends.CALLEE_LABELS))}",
    re.I,
)
# Their values may be digits, and are labels all the same.
_NUMERIC_LABELS = ("quantile", "le", "code", "status", "status_code")
_CELLS_SAMPLED = 200


class Series(NamedTuple):
    """`unit` is the base unit that its cells state, and `values` are already in it."""

    title: str
    legend: Legend
    times: list[float]
    values: list[float]
    unit: str


def is_header(cells: list[str]) -> bool:
    return sum(map(bool, cells)) > 1 and any(map(_TIME.fullmatch, cells))


class Layout:
    """`notes` says how the times were read, and which columns were skipped."""

    def __init__(self, table: Table, zone: tzinfo | None) -> None:
        self.notes = list[str]()
        table = self._without_totals(table)
        if not table.rows:
            raise InvalidEventError("there are no rows under the header")
        # Capitals throughout are a style of the header, and no part of any name.
        named = [name for name in table.header if name and not _TIME.fullmatch(name)]
        if "".join(table.header).isupper() or all(" " in n and n.istitle() for n in named):
            table = table._replace(header=[name.lower() for name in table.header])
        self._table = table
        header = table.header
        clocks = [at for at, name in enumerate(header) if _TIME.fullmatch(name)]
        others = [at for at in range(len(header)) if at not in clocks]
        self._texts = [at for at in others if self._is_text(at)]
        self._numbers = [at for at in others if at not in self._texts]
        for at in [at for at in self._numbers if _ROW_NUMBER.fullmatch(header[at])]:
            self._numbers.remove(at)
            if any(table.column(at)):
                self._skip(at, "it has no name" if not header[at] else "it numbers the rows")
        cells = (row[at] for at in self._numbers for row in table.rows)
        self._decimal_comma = has_decimal_comma(cells)
        self._times = self._read_times(clocks, zone)

    def series(self, kpi_is_given: bool) -> list[Series]:
        header = self._table.header
        if self._is_long():
            return list(self._long(kpi_is_given))
        for at in self._texts:
            self._skip(at, "it holds text")
        found = legends.of_headers([header[at] for at in self._numbers], kpi_is_given)
        rows = list(range(len(self._times)))
        if repeated := len(rows) - len(set(self._times)):
            self.notes.append(f"{repeated} rows repeat an earlier time; the later values are kept")
        pairs = zip(self._numbers, found, strict=True)
        return [self._series(header[at], legend, at, rows) for at, legend in pairs]

    def _without_totals(self, table: Table) -> Table:
        """A spreadsheet's summary row has a word, or nothing, where the others have a time."""
        clocks = [at for at, name in enumerate(table.header) if _TIME.fullmatch(name)]
        kept = table._replace(rows=[], lines=[])
        for row, line in zip(table.rows, table.lines, strict=True):
            word = next(filter(None, row))
            if _SUMMARY.fullmatch(word) and all(row[at] in ("", word) for at in clocks):
                self.notes.append(f"skipped line {line}: {word!r} sums up the other rows")
            else:
                kept.rows.append(row)
                kept.lines.append(line)
        return kept

    def _is_long(self) -> bool:
        """Whether the rows, and not the headers, say whose the values are."""
        header = self._table.header
        found = legends.of_headers([header[at] for at in self._numbers], False)
        named = [bool(one.service and one.kpi and not one.guess) for one in found]
        repeats = len(set(self._times)) < len(self._times)
        if any(_SUBJECT.fullmatch(header[at]) for at in self._texts):
            return repeats or not all(named)
        return bool(self._texts) and repeats and not any(named)

    def _long(self, kpi_is_given: bool) -> Iterator[Series]:
        table = self._table
        keys = {at: re.sub(r"[ .]+", "_", table.header[at].lower()) for at in self._texts}
        groups: dict[tuple[str, ...], list[int]] = {}
        for number, row in enumerate(table.rows):
            groups.setdefault(tuple(row[at].rstrip(".") for at in keys), []).append(number)
        for cells, rows in groups.items():
            self._refuse_repeats(cells, rows)
        for at in self._numbers:
            name = table.header[at]
            # Grafana's "series to rows" puts each legend in one column, `Metric`.
            if len(keys) == 1 and next(iter(keys.values())) in METRIC_LABELS:
                found = legends.of_headers([cells[0] for cells in groups], kpi_is_given)
                found = [replace(one, kpi=one.kpi or known_kpi(name)) for one in found]
            else:
                found = [_of_row(dict(zip(keys.values(), c, strict=True)), name) for c in groups]
            for (cells, rows), legend in zip(groups.items(), found, strict=True):
                yield self._series(f"{name} of {' '.join(cells)}", legend, at, rows)

    def _refuse_repeats(self, labels: tuple[str, ...], rows: list[int]) -> None:
        seen: dict[float, list[str]] = {}
        for row in rows:
            cells = self._table.rows[row]
            if seen.setdefault(self._times[row], cells) != cells:
                raise InvalidEventError(
                    f"line {self._table.lines[row]}: {flatten(' '.join(labels), 80)!r} already has"
                    " other values at this time; were the seconds cut off, or is a label missing?"
                )

    def _series(self, title: str, legend: Legend, at: int, rows: list[int]) -> Series:
        table = self._table
        cells, lines = [table.rows[row][at] for row in rows], [table.lines[row] for row in rows]
        values, unit = read_numbers(cells, lines, table.header[at], self._decimal_comma)
        if infinite := sum(map(math.isinf, values)):
            self.notes.append(f"left out {infinite} infinite values of {flatten(title, 80)!r}")
        return Series(title, legend, [self._times[row] for row in rows], values, unit)

    def _is_text(self, at: int) -> bool:
        """A few words among numbers are an error, and do not make the column text."""
        if self._table.header[at].lower() in _NUMERIC_LABELS:
            return True
        sampled = self._table.rows[:: len(self._table.rows) // _CELLS_SAMPLED + 1]
        cells = [row[at] for row in sampled if not is_missing(row[at])]
        if _SUBJECT.fullmatch(self._table.header[at]):
            return not all(map(is_numeric, cells))
        return bool(cells) and not any(cell[0].isdigit() or is_numeric(cell) for cell in cells)

    def _read_times(self, clocks: list[int], zone: tzinfo | None) -> list[float]:
        table = self._table
        words = {at: _TIME.sub(r"\1", table.header[at]).lower() for at in clocks}
        # A date and a time of day may stand in two columns.
        split = sorted(words.values()) == ["date", "time"] and all(
            len(table.rows[0][at]) < 19 and not table.rows[0][at].isdigit() for at in clocks
        )
        used = sorted(clocks, key=lambda at: words[at] == "date")[:1]
        used = sorted(clocks, key=words.__getitem__) if split else used
        for at in (at for at in clocks if at not in used):
            pairs = zip(table.column(at), table.column(used[0]), strict=True)
            if words[at] == words[used[0]] and any(own and own != first for own, first in pairs):
                raise InvalidEventError("its time columns differ; join the series by time first")
            self._skip(at, "an earlier column gives the time")
        cells = [" ".join(row[at] for at in used) for row in table.rows]
        times, zoneless = read_times(cells, table.lines, zone, self._decimal_comma)
        if zoneless and zone is None:
            self.notes.append("the times state no zone, and are taken as UTC (see --timezone)")
        return times

    def _skip(self, at: int, why: str) -> None:
        name = flatten(self._table.header[at], 80)
        self.notes.append(f"skipped column {repr(name) if name else at + 1}: {why}")


def _of_row(labels: dict[str, str], column: str) -> Legend:
    legend = legends.of_labels(labels, column)
    # A short header such as `db_latency` is a KPI of its own, and no Prometheus metric.
    is_short = column.count("_") < 2 and not {*METRIC_LABELS, "quantile"} & labels.keys()
    return replace(legend, kpi=any_kpi(column)) if legend.kpi and is_short else legend
