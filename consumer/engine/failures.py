"""Bugs of our own that the engine caught and went on from.

Ranking and wording only read the state, so it is still sound after they fail. A rebuild would
meet the same bug again, and meanwhile no alert would get a lead.
"""

import traceback
from dataclasses import dataclass
from typing import Literal, get_args

Stage = Literal["detecting", "ranking", "grouping", "revising", "rendering"]
STAGES: tuple[Stage, ...] = get_args(Stage)


@dataclass
class Failure:
    stage: Stage
    trace: str  # of its first time
    count: int = 0


class Failures:
    """No lead depends on these, so no checkpoint holds them."""

    def __init__(self) -> None:
        self._by_sentence: dict[str, Failure] = {}

    def note(self, stage: Stage, error: Exception) -> str:
        """A sentence for the lead. It omits the error's text, which may differ in a replay."""
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        sentence = f"blamerank failed in {stage}: {type(error).__name__} in {frame.f_code.co_name}"
        if sentence not in self._by_sentence:
            self._by_sentence[sentence] = Failure(stage, "".join(traceback.format_exception(error)))
        self._by_sentence[sentence].count += 1
        return sentence

    def take(self) -> dict[str, Failure]:
        """Those since the last call, by their sentence."""
        taken, self._by_sentence = self._by_sentence, {}
        return taken
