"""Where a line of plain text states its level: in a prefix, in its header, or as an HTTP status."""

import re

from blamerank.consumer.logs.levels import LETTERS, NAMED, Level, guess_level, status_level

_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d++)?"
_TIME = re.compile(
    r"(?:\[(?=[^\]]{8,40}\])(?![^\]]*[A-Z]{4}))?"
    rf"(?:(?:\d{{4}}[-/.]\d\d[-/.]\d\d|\d\d [A-Z][a-z]{{2}} \d{{4}}|[A-Z][a-z]{{2}} ++\d\d?)[T ])?"
    rf"{_CLOCK}(?:Z| ?[+-]\d\d:?\d\d| UTC)?\]?[\s,:|]*+"
    r"(?:std(?:out|err) [FP] )?"  # as a container runtime writes it
)
# Prefixes that give the level as one character.
_MARKED = re.compile(
    rf"([IWEF])\d{{4}}(?:\d{{4}})? {_CLOCK} ++\d++ "  # klog and glog
    rf"|\d++:[A-Z] \d\d [A-Z][a-z]{{2}} \d{{4}} {_CLOCK} ([.*#-]) "  # Redis
    rf"|[\d-]{{5,10}}[T ]{_CLOCK}[\d\s:Z+-]*+(?<=\s)([VDIWEF])[ /!]"  # Android, Telegraf
)
# Redis has no mark above `#`, so that is also how it writes its errors.
_MARKS: dict[str, Level] = LETTERS | {".": "debug", "-": "debug", "*": "info", "#": "error"}
_SYSLOG = re.compile(r"<(\d{1,3})>(?:1 (?:\S++ ){5}(?:- )?)?")

_HEADER_CHARS = 160
_MAX_HEADER_WORDS = 4  # a host, a program or a logger; more are a sentence
# PostgreSQL follows an error with these, and they repeat its words.
_SEQUELS = ("STATEMENT", "DETAIL", "HINT", "CONTEXT", "QUERY")
_WORD = re.compile(
    r"""(?:(?P<key>(?i:level|severity|lvl)"?[=:] ?"?)|(?<![\w/=?&"'@$-]))"""
    r"""(?P<word>[A-Za-z]{3,13}+)(?![\w.=-])"""
)
_BRACKETED = re.compile(r"\[[^\]]*+\]")
_PROSE = re.compile(
    r"(?<!\S)(?!(?:[AP]M|UTC|GMT|Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep"
    r"|Oct|Nov|Dec)\b)[A-Za-z']++[,:]?(?!\S)"
)
# "Log file is full" and "Alert not sent" are sentences.
_USUAL = ("debug", "info", "warn", "warning", "error", "fatal")
_EVERYDAY = ("log", "normal", "system")

_STATUS = re.compile(r" [1-5]\d\d\b")  # far quicker to look for
_ACCESS = re.compile(
    # The common log format, and the many servers that imitate it
    r"""\b(?:GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS) (?:https?:/)?/[^\s"]{0,2000}+"""
    r"""(?: "?HTTP/[\d.]++)?"?(?: from \S++)?(?: -| ->)? ([1-5]\d\d)(?![\w.]| ?ms| bytes)"""
    r"| (?P<backend>[\w.-]++)/\S{1,100}+ (?:[-+]?\d++/){4}[-+]?\d++ ([1-5]\d\d) "  # HAProxy
    r"|^\[GIN\][^|]*+\| *+([1-5]\d\d) *+\|"
    r"|\bCompleted ([1-5]\d\d) [A-Z]"  # Rails
)


def split_prefix(line: str) -> tuple[Level | None, str]:
    """The level that a line's prefix gives, and the line without that prefix or its time."""
    if found := _MARKED.match(line):
        mark, rest = found[found.lastindex or 0], line[found.end() :]
        return (mark == "#" and header_level(rest)) or _MARKS[mark], rest
    if found := _SYSLOG.match(line):  # what forwards a program's output gives it all one priority
        rest = line[found.end() :]
        return header_level(rest) or NAMED[str(int(found[1]) % 8 or 1)], rest
    return None, line[found.end() :] if (found := _TIME.match(line)) else line


def header_level(line: str) -> Level | None:
    """The first name of a level that stands before the message begins.

    After a plain word, such as a logger's name, it must be marked: `ERROR`, `[error]`.
    """
    for found in _WORD.finditer(line[:_HEADER_CHARS]):
        word, after = found["word"], line[found.end() : found.end() + 1]
        level = "info" if word in _SEQUELS and after == ":" else NAMED.get(word.lower())
        if level is None:
            continue
        before = line[: found.start()]
        prose = _PROSE.findall(_BRACKETED.sub(" ", before))
        if len(prose) > _MAX_HEADER_WORDS or (prose and guess_level(" ".join(prose)) != "unknown"):
            return None
        if before.endswith(".") and not (word.isupper() and after == ":"):  # Monolog's `app.INFO:`
            continue
        enclosed = before.endswith((*"[<(|:",)) and after in (*"]>)|",)
        if found["key"] or word.isupper() or enclosed:
            return level
        is_label = after == ":" and word.lower() not in _EVERYDAY
        if not prose and (word.lower() in _USUAL or is_label):
            return level
    return None


def read_access(line: str) -> tuple[Level | None, str]:
    """The level that a request's status gives, and the line with HAProxy's backend as a peer."""
    if not (_STATUS.search(line) and (found := _ACCESS.search(line))):
        return None, line
    level = status_level(int(found[found.lastindex or 0]))
    if level == "info" and guess_level(line[: found.start()]) != "unknown":
        return None, line  # a complaint that quotes a request
    if level == "error" and found["backend"] and " peer=" not in line:
        line = f"{line[: found.end()]}peer={found['backend']} {line[found.end() :]}"
    return level, line
