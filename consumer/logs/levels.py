"""Levels: the names that loggers give them, and a guess for a line that states none."""

import re
from typing import Literal

Level = Literal["debug", "info", "unknown", "warning", "error", "fatal"]

# Mildest first. `unknown` is a line that states no level and has no word of trouble.
LEVELS: tuple[Level, ...] = ("debug", "info", "unknown", "warning", "error", "fatal")
SEVERITY: dict[Level, int] = {level: rank for rank, level in enumerate(LEVELS)}
LETTERS: dict[str, Level] = {
    "V": "debug",
    "D": "debug",
    "I": "info",
    "W": "warning",
    "E": "error",
    "F": "fatal",
}

# The numbers are syslog's (1 to 7), those of pino and Bunyan (10 to 60), and Monolog's.
_SPELLINGS: dict[Level, str] = {
    "debug": "debug dbg dbug trace trce trc verbose vrb fine finer finest 7 10 20 100",
    "info": "info inf information informational notice note normal log system 5 6 30 200 250",
    "warning": "warning warn wrn 4 40 300",
    "error": "error err eror erro severe fail 3 50 400",
    "fatal": "fatal ftl fata critical crit panic dpanic alert emerg emergency 1 2 60 500 550 600",
}
NAMED = {name: level for level, names in _SPELLINGS.items() for name in names.split()}

_FATAL = re.compile(r"\b(?:panic(?:ked)?|fatal|segfault|segmentation fault)\b")
_ERROR = re.compile(
    r"error\b|exception\b|\b(?:err\b|traceback|fail(?:s|ed|ure|ing)?\b|refused|denied|unable"
    r"|cannot|can't|could ?n[o']t|timed? ?out\b(?!=)|unavailable|unreachable|unauthori[sz]ed"
    r"|forbidden|no such|no route|no space|too many|out of memory|oom|killed|crash|exhausted"
    r"|exceeded|deadlock|broken pipe|reset by peer|econn|enotfound|etimedout|already in use"
    r"|has expired)|\" 5\d\d "
)
_WARNING = re.compile(r"warn|deprecat|\b(?:retrying|unhealthy|back-?off|invalid|not found)")
_COUNTED = r"(?:err(?:ors?)?|exceptions?|fail(?:ed|ures?)|warnings?|timeouts?)"
# Words of trouble that report none: `0 failed`, `"error": null`, and those in a path.
_HARMLESS = re.compile(
    rf"(?:(?<=[,;:(] )0|^0|\bno|\bwithout) {_COUNTED}\b"
    rf"""|(?<![a-z]){_COUNTED}"?[=:] ?(?:0(?![\w.])|nil\b|<nil>|null\b|none\b|false\b|""|\[\])"""
    r"""|(?<![^\s"'=])(?:https?:/)?/[^\s"':]*+"""
)


def named_level(name: object) -> Level | None:
    """The level that a logger means by this name or number, if it is one."""
    return NAMED.get(str(name).strip().lower())


def status_level(status: int) -> Level:
    """Of an access log's line. A 4xx is the client's mistake."""
    return "error" if status >= 500 else "info"


def guess_level(text: str) -> Level:
    """From English words: the last resort."""
    lowered = _HARMLESS.sub(" ", text.lower())
    if _FATAL.search(lowered):
        return "fatal"
    if _ERROR.search(lowered):
        return "error"
    return "warning" if _WARNING.search(lowered) else "unknown"
