"""The settings that shape leads. Checkpoints and recordings carry them."""

from typing import Literal

import msgspec

Profile = Literal["default", "paper"]
Lane = Literal["chg", "baro"]


class EngineSettings(msgspec.Struct, frozen=True):
    """`shadow` lanes are reported but not ranked on."""

    profile: Profile = "default"
    candidates: int = 5
    shadow: tuple[Lane, ...] = ()
