"""Outside text and numbers, made safe and short for prompts, terminals and pages."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from urllib.parse import urlsplit

import orjson

_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}[mK]")


def uncoloured(text: str) -> str:
    """Without a terminal's colour codes."""
    return _COLOUR.sub("", text)


def printable(text: str) -> str:
    """Without colours, and with a space for each other control character and direction mark."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else " " for c in uncoloured(text))


def flatten(text: str, limit: int = 200) -> str:
    """One printable line of at most `limit` characters."""
    text = " ".join(printable(text).split())
    return text if len(text) <= limit else text[: limit - 1] + "…"


def text_cost(text: str) -> int:
    """A line's size in bytes. Digits and bytes beyond ASCII count double: they break up tokens."""
    cheap = text.encode("ascii", "ignore").translate(None, b"0123456789")
    return 2 * len(text.encode()) - len(cheap) + 1


def quote(text: str, limit: int = 200) -> str:
    """Flattened text in double quotes, unable to close them or to open a fence or a tag."""
    text = flatten(text, limit)
    while text_cost(text) > 2 * limit:
        text = flatten(text, len(text) * 3 // 4)
    quoted = orjson.dumps(text).decode()
    return quoted.replace("`", "'").replace("<", "\u2039").replace(">", "\u203a")


@lru_cache(maxsize=4096)
def mention(name: str, limit: int = 80) -> str:
    """A name for a prompt: bare when it is an ordinary identifier, else quoted."""
    plain = name.isascii() and name.translate(_NAME_PUNCTUATION).isalnum()
    return name if plain and len(name) <= limit else quote(name, limit)


_NAME_PUNCTUATION = str.maketrans("", "", "-_./:@+")


def safe_url(url: str | None) -> str | None:
    """A web address without its login, or None. Any other scheme could run in the browser."""
    try:
        parts = urlsplit((url or "").strip())
    except ValueError:
        return None
    if parts.scheme not in ("http", "https") or not parts.hostname:
        return None
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def format_value(value: float, unit: str) -> str:
    """A KPI value as people say it: `38%`, `120 ms`, `1.5 GiB`."""
    if unit == "ratio":
        return f"{format_number(value * 100)}%"
    if unit == "s" and 0 < abs(value) < 0.0001:
        return f"{format_number(value * 1e6)} µs"
    if unit == "s" and 0 < abs(value) < 0.9995:
        return f"{format_number(value * 1000)} ms"
    if unit == "bytes":
        for name, size in (("TiB", 2**40), ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
            if abs(value) >= size:
                return f"{format_number(value / size)} {name}"
    number = format_number(value)
    return number + unit if unit.startswith("/") else f"{number} {unit}".rstrip()


def format_number(value: float) -> str:
    """Three digits or a whole number, with no exponent: `0.000012`, `38.4`, `1250`, `3.4G`."""
    size = abs(value)
    if size >= 1e18:
        return "over 999P" if value > 0 else "under -999P"
    if size >= 1e6:
        thousands = min(int(math.log10(size)) // 3, 5)
        return format_number(value / 1000**thousands) + "MGTP"[thousands - 2]
    if size >= 100:
        return f"{value:.0f}"
    if size >= 1e-4:
        return f"{value:.3g}"
    return format(Decimal(f"{value:.3g}"), "f") if size >= 1e-9 else "0"


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def format_names(names: Sequence[str], most: int = 3) -> str:
    """`a, b, c and 2 more`."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def format_duration(seconds: float) -> str:
    """The size of a time span, in its most natural unit."""
    seconds = abs(seconds)
    for name, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {name}"
    return f"{seconds:.0f} s"


def format_time(ts: float) -> str:
    """Unix seconds as RFC 3339, in UTC and to the second."""
    return datetime.fromtimestamp(ts, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
