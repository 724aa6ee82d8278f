"""Stack traces. Their frames would crowd out the cause, which often comes last."""

import re

# Where a collector has split a trace into lines, the error has a line of its own.
_FRAME = re.compile(
    r'\s{0,16}+(?:at (?:async |new )?[\w$<>/]++(?:[.(]| \()|File "|\.\.\. \d++ (?:more|common)'
    r"|--- End of |raise \w|from \S++:\d|#\d++ [/{])"
)
_PYTHON = ("Traceback (most recent", "During handling of the above", "The above exception was")
_HEADLINE = re.compile(
    r"\s*+(?:Caused by: |---> |\[cause\]: )?"
    r"([A-Za-z][\w.$\\]*+(?:(?: \(\w++\))?: (\S.*)|(?:(?<=Exception)|(?<=Error))$))"
)
_HEADLINES_KEPT = 10  # at each end
_EXCEPTION = re.compile(r"\s*+(?:Caused by: |---> )?[\w.$]*+(?:(?<=Exception)|(?<=Error))")


def is_frame(line: str) -> bool:
    return bool(_FRAME.match(line))


def is_continuation(line: str) -> bool:
    """Whether it is indented under an earlier line, which had the level, and names no exception."""
    return line.startswith(("\t", "    ")) and not _EXCEPTION.match(line)


def without_frames(text: str) -> str:
    """The text on one line."""
    if "\n" not in text:
        return text
    first, *rest = text.partition("\ngoroutine ")[0].split("\n")
    # Python also prints each frame's source, indented with spaces.
    skipped = (" ", *_PYTHON) if _PYTHON[0] in text else ("\tat ", "   at ", "    at ")
    kept = (line.strip() for line in rest if not (line.startswith(skipped) or is_frame(line)))
    return " ".join([first, *filter(None, dict.fromkeys(kept))])


def with_causes(message: str, stack: str) -> str:
    """The message, then each exception of the stack that it does not tell of yet."""
    is_python = _PYTHON[0] in stack
    lines = (line for line in stack.splitlines() if not (is_python and line.startswith(" ")))
    headlines = list(filter(None, map(_HEADLINE.match, lines)))
    del headlines[_HEADLINES_KEPT:-_HEADLINES_KEPT]
    for found in headlines:
        if (found[2] or found[1]).strip() not in message:
            message = f"{message}: {found[1]}" if message else found[1]
    return message
