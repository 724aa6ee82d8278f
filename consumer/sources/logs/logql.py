"""The LogQL that finds warnings and errors, and that shows a template's lines to a reader."""

import json
import re
from collections.abc import Iterable

# Stream labels, of which the first that a server has selects all its services.
ANCHORS = ("service_name", "namespace", "k8s_namespace_name", "app", "job", "container")

_TROUBLE_LEVELS = "warn|warning|error|critical|fatal"
_MILD_LEVELS = "trace|debug|info"
# How formats mark trouble without a word for it: a letter, a number, a sign, or an HTTP status.
_MARKS = (
    r'\b[WEF]\d{4,8} |:\d\d[.,\d\sZ]* [WEF#][ /!]|^<\d+>|"level": ?[3456]\d?0\b|"s":"[WEF]"'
    r'|"PRIORITY" ?: ?"[0-4]"|(?i:severity_?number)": ?(1[3-9]|2\d)'
    r'|[ "|] ?5\d\d[ |]| 5\d\d$|(?i:status|code)"?[:=] ?"?5\d\d\b'
)
# Loki takes the first name of a level anywhere in a line, as in "Failed to get node info".
_MISJUDGED = (
    rf"{_MARKS}|\b(WARN|WARNING|ERROR|FATAL|PANIC|CRITICAL)\b"
    r"|(?i:^[^{=]*(fail|refused|unable|cannot|could not|timed out).*(trace|debug|info))"
)
# Wider than `levels.guess_level`, which has the last word. RE2 has no lookahead.
TROUBLE_WORDS = (
    "(?i)err|warn|wrn|fatal|ftl|crit|emerg|severe|panic|segfault|segmentation|exception|traceback"
    "|fail|refused|denied|unable|cannot|can't|could ?n[o']t|timed? ?out|unavailable|unreachable"
    "|unauthori|forbidden|no such|no route|no space|too many|out of memory|oom|killed|crash"
    "|exhausted|exceeded|deadlock|broken pipe|reset by peer|econn|enotfound|already in use"
    "|expired|deprecat|retrying|unhealthy|back-?off|invalid|not found"
    f"|{_MARKS}"
)
_PHRASE = re.compile(r"\b[A-Za-z]{2,}+(?: [A-Za-z]{2,}+\b){0,7}")


def literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # LogQL reads the same escapes


def trouble_queries(selector: str) -> tuple[str, ...]:
    """Lines that Loki takes for warnings or worse; those of no known level that may be; and those
    that it takes for mild, but that are marked as trouble.

    No line matches two. Before Loki 3 there is no `detected_level`, and the second finds all.
    """
    return (
        f'{selector} | detected_level=~"(?i){_TROUBLE_LEVELS}"',
        f"{selector} |~ {literal(TROUBLE_WORDS)}"
        f' | detected_level!~"(?i){_MILD_LEVELS}|{_TROUBLE_LEVELS}"',
        f'{selector} |~ {literal(_MISJUDGED)} | detected_level=~"(?i){_MILD_LEVELS}"',
    )


def evidence_query(selector: str, filters: Iterable[str], text: str, raw: str) -> str:
    """One service's lines with the longest phrase of the masked `text` that `raw` also has."""
    phrases = [phrase for phrase in _PHRASE.findall(text[:300]) if phrase in raw]
    line_filter = f" |= {literal(max(phrases, key=len))}" if phrases else ""
    return selector + line_filter + "".join(f" | {item}" for item in filters)
