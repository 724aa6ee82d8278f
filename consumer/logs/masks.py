"""Secrets and e-mail addresses, removed from a line before it is stored or shown.

Every pattern takes linear time: each starts at a literal or at the start of a word, and its
repeats are possessive or bounded. Masking a masked line changes nothing.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from blamerank.consumer.identity.hosts import is_private

MASK = "***"

# The names of secrets that people choose, which may be plain words.
_CHOSEN = (
    r"pass(?:words?|wd|phrase|code)|(?<![a-z])(?:pass|pw)|pwd|secrets?"
    r"|(?-i:(?<=[a-z])Pass)|(?<=db)pass"
)
# The names of secrets that programs make up, which never are.
_GENERATED = (
    r"tokens?|credentials?|signature|sess(?:ion)?[-_.]?id|session|(?<![a-z])(?:auth|sig|otp|jwt|cvv)"
    r"|(?:api|app|auth|access|account|admin|private|secret|signing|license|encryption|master|client)"
    r"[-_. ]?key|(?<=[?&_])key"
)
# As in `SECRET_KEY_BASE`. `password_length` and `token_url` name no secret.
_SUFFIX = (
    r"(?:[-_]?(?:base(?:64)?|confirm(?:ation)?|again|repeat|hash|digest|value|data|str(?:ing)?|text"
    r"|plain|raw|b64|hex|new|old|current|prod(?:uction)?|live|primary|secondary|\d(?!\d))){0,3}"
)
# A variable in capitals may go on with any words, but for those that only describe a secret.
_VARIABLE = (
    r"(?-i:(?:PASSWORD|SECRET|TOKEN)(?:_[A-Z0-9]{1,20}+){1,3}+"
    r"(?<!NAME)(?<!FILE)(?<!PATH)(?<!URL)(?<!LENGTH)(?<!TTL)(?<!TIMEOUT)(?<!ERROR)(?<!EXPIRED)(?==))"
)
_NAME = rf"(?:{_CHOSEN}|{_GENERATED}|authorization|cookie){_SUFFIX}"
# In "cannot refresh token: connection refused", what follows the colon is the reason.
_REASON = (
    r"(?:rpc|connection|context|dial|lookup|failed|error|invalid|expired|missing|not|no|unable|too"
    r"|cannot|could|timeout|timed|permission|access|get|post|yes|null|none|i/o|x509|tls|pq|eof|open"
    r"|read|write|unexpected|deadline|bad|wrong|incorrect|empty|must|(?-i:E(?:CONN|TIME|NO)[A-Z]++))"
    r"(?:[ ,.:)]|$)"
)
_SENTENCE = r"(?-i:[A-Za-z][a-z]{1,11}+:? [A-Za-z(\"])"
# Quotes are escaped where a line holds JSON inside JSON. A line can be cut before the last one.
_QUOTED = r"""\\{1,7}"(?:[^\\]|\\++(?!"))*+(?:\\++")?|"(?:[^"\\]|\\.?)*+"?|'(?:[^'\\]|\\.?)*+'?"""
_QUOTE = r"""\\{0,7}+["']"""
# A string as a language prints it: `b'…'`, `Some("…")`, `[]byte{…}`, `<Buffer …>`.
_LITERAL = (
    rf"(?:[\w\[\]]{{1,16}}+\()?[bu]?(?:{_QUOTED})"
    r"|(?:\[\]\w++)?\{[^}]*+\}?|\[[^\]]*+\]?|<Buffer[^>]*+>?"
)
_VALUE = rf"(?:{_LITERAL}|\S++)"
_ASSIGN = rf"\]?+(?:{_QUOTE})?+\]?+ {{0,3}}+(?:=>|:=|[=:]|%3d) {{0,3}}+"
_NEXT = (
    rf"(?:{_QUOTE}, ?+|,? ++)"  # from one argument of a command to the next, as text or in a list
)
_SCHEME = r"(?:[a-z]{2,24}+\d?(?:-[\w-]{1,30}+)?|aws4[\w-]{0,30}+) ++"
_PARAMETERS = rf"(?:\w++=(?:{_QUOTED}|[^\s,]*+), ?+)*+(?:\w++=(?={_QUOTE}))?"
_PORT = r"(?<=:)\d{2,5}(?:[/:\s]|$)"


class _Rule(NamedTuple):
    hints: tuple[str, ...]  # lower case; the pattern runs only on a line that has one
    pattern: re.Pattern[str]
    replacement: str | Callable[[re.Match[str]], str]


def _rule(
    hints: str, pattern: str, replacement: str | Callable[[re.Match[str]], str] = rf"\1{MASK}"
) -> _Rule:
    """By default the first group stays, and the rest is masked."""
    return _Rule(tuple(hints.split()), re.compile(pattern, re.IGNORECASE | re.DOTALL), replacement)


def _option(programs: str, flag: str) -> _Rule:
    """A program's own option for a password, in a command that is logged because it failed."""
    program = "|".join(programs.split())
    return _rule(
        programs, rf"""((?:{program})\w{{0,5}}+[ "',\\].{{0,200}}?(?<=[ "'])(?-i:{flag})){_VALUE}"""
    )


def _mask_address(found: re.Match[str]) -> str:
    """A private host stays: `rabbit@mq-0.mq.svc` names a peer."""
    return f"{MASK}@{found['host']}" if is_private(found["host"]) else MASK


_RULES = (
    _rule("private", r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----).*+"),
    # Up to the last `@`, because passwords hold `@` and `/` unescaped more often than they should.
    _rule("@", r"(://)(?:[^\s/:@]{0,256}+:(?!\d++/)\S{0,256}|[^\s/]{1,512})(?=@)"),
    _rule("@tcp( @unix(", r"()(?<![^\s\"'=])[^\s\"'=:]++:\S{0,256}(?=@(?:tcp|unix)\()"),
    _rule("cookie", rf"(cookies?{_ASSIGN})(?!{_REASON})(?:{_VALUE})(?:(?<=;) [^\s=]++=\S*+)*+"),
    _rule(
        "authorization",
        rf"(authorization{_ASSIGN})(?!{_REASON})(?:{_SCHEME}{_PARAMETERS})?{_VALUE}",
    ),
    _rule("bearer", r"(bearer ++)(?!(?:token|auth[a-z]*+)\b)[\w.~+/=-]{6,}+"),
    _rule("basic", r"(basic ++)(?-i:(?![A-Z]?[a-z]*+\b))[a-z0-9+/]{8,}+=*+"),
    _rule(
        "pass pw secret token_",
        rf"((?:(?:{_CHOSEN}){_SUFFIX}|{_VARIABLE}){_ASSIGN})"
        rf"(?!(?<=: ){_REASON}|{_PORT}){_VALUE}",
    ),
    _rule(
        "token credential sig key auth otp jwt cvv sess",
        rf"((?:{_GENERATED}){_SUFFIX}{_ASSIGN})"
        rf"(?!(?<=: )(?:{_REASON}|{_SENTENCE})|{_PORT}){_VALUE}",
    ),
    # A name and its value as two fields, in either order, or as a pair.
    _rule(
        "value", rf"({_NAME}(?:{_QUOTE})?+,? ?+(?:{_QUOTE})?+(?:parameter)?value{_ASSIGN}){_VALUE}"
    ),
    _rule(
        "value",
        rf"(value{_ASSIGN})(?:{_QUOTED})"
        rf"(?=, ?+{_QUOTE}(?:name|key){_ASSIGN}{_QUOTE}[\w.-]{{0,60}}?{_NAME}{_QUOTE})",
    ),
    _rule(
        "', \",",
        rf"([(\[]b?{_QUOTE}[\w-]{{0,40}}?{_NAME}{_QUOTE}, ?+)"
        rf"b?(?:{_QUOTED})(?=[)\]])",
    ),
    _rule(
        "--", rf"(--[a-z-]{{0,30}}(?:pass(?:word|wd)?|token|secret|key){_NEXT})(?!['\"]?-){_VALUE}"
    ),
    _rule("-pass", rf"""((?<=[ "'])-pass(?:word)?{_NEXT})(?!['"]?-){_VALUE}"""),
    _option("curl", rf"(?:-u|--user|--proxy-user)(?:{_NEXT}|=)?+(?!-)"),
    _option("redis-cli valkey-cli", f"-a{_NEXT}"),
    _option("mysql mariadb", rf"-p(?![ ,]|{_QUOTE}[,)\]])"),
    _option("sshpass mongo docker podman", rf"-p(?:{_NEXT})?+(?!(?:{_QUOTE})?[\d.:]++\b)"),
    _rule(
        "passw token secret key identified",
        r"((?:password|passwd|token|api[-_ ]?key|identified by)(?: is| was)? ++)"
        rf"(?:b?(?:{_QUOTED})|(?=[a-z_-]{{0,64}}+[0-9!#$%])\S{{6,}}+)",
    ),
    _rule("</", r"(<(?:password|secret|token|apikey)>)[^<]*+"),
    _rule("hooks", r"(hooks\.slack\.com/services/|/api/webhooks/)[\w/-]++"),
    # A JSON Web Token, and the keys whose issuers give them a prefix.
    _rule(
        "eyj akia asia aiza ghp_ gho_ ghs_ ghu_ ghr_ _pat_ glpat- xox sk- k_live_ k_test_ hvs.",
        r"()(?<![a-z0-9])(?-i:eyJ[\w.-]{16,}+|A[KS]IA[A-Z0-9]{16}|hvs\.[\w-]{16,}+|(?:AIza"
        r"|gh[posur]_|github_pat_|glpat-|xox[a-z]-|sk-|[sr]k_live_|[sr]k_test_)[\w-]{16,}+)",
    ),
    # An e-mail address, but not the host that follows masked credentials, or a systemd unit.
    _rule(
        "@ %40",
        r"(?<![\w.+%-])(?:[\w.+%-]++@|[\w.+-]++%40)"
        r"(?P<host>(?:[\w-]{1,63}+\.){1,8}[^\W\d_]{2,24}+)(?!\w)(?<!\.service)",
        _mask_address,
    ),
)
_HINTS = sorted({hint for rule in _RULES for hint in rule.hints})
# Any other long run of mixed case and digits is taken for a key, unless it is made of words.
_LONG_RUN = re.compile(r"(?<![A-Za-z0-9+])[A-Za-z0-9+]{32,}+=*+")
_DIGIT = re.compile(r"\d")
_CAPITALISED_WORD = re.compile(r"[A-Z][a-z]{3,}")
_WORDS_IN_A_NAME = 0.75  # of its characters


def mask(text: str) -> str:
    """The text with `***` for each password, token, key and e-mail address."""
    if found := set(filter(text.lower().__contains__, _HINTS)):
        for hints, pattern, replacement in _RULES:
            if not found.isdisjoint(hints):
                text = pattern.sub(replacement, text)
    return _LONG_RUN.sub(_mask_if_random, text) if len(text) >= 32 else text


def _mask_if_random(found: re.Match[str]) -> str:
    run = found[0]
    mixed = not (run.islower() or run.isupper() or run.isdigit()) and len(_DIGIT.findall(run)) >= 2
    is_name = sum(map(len, _CAPITALISED_WORD.findall(run))) >= _WORDS_IN_A_NAME * len(run)
    return MASK if mixed and not is_name else run
