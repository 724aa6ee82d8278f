"""Where people wait, beside release 0.2. The two take turns, so that both see the same machine."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.harness import CHECKOUT, export
from examples.testbed.capture import read_labels, serving

_RELEASE = "c786914"
_ROUNDS, _ASKS = 3, 3
_CAPTURE = CHECKOUT / "tests/lab/capture"


def _run(tree: Path, *arguments: str) -> bytes:
    env = os.environ | {"PYTHONPATH": str(tree)}
    command = [sys.executable, "-m", *arguments]
    return subprocess.run(command, cwd=tree, env=env, check=True, capture_output=True).stdout


def _ask_seconds(tree: Path, url: str) -> float:
    """From the start of its process."""
    at, started = read_labels(_CAPTURE).faults[-1].ended, time.perf_counter()
    _run(tree, "blamerank", "ask", "--prometheus", url, "--at", f"{at:.0f}")
    return time.perf_counter() - started


def _figures(tree: Path, url: str) -> dict[str, float]:
    figures: dict[str, float] = json.loads(_run(tree, "benchmarks.yardstick"))
    asks = [_ask_seconds(tree, url) for _ in range(_ASKS)]
    return figures | {"a warm `ask` on the lab's capture": median(asks)}


def main() -> None:
    with TemporaryDirectory() as folder, serving(_CAPTURE) as url:
        then = export(_RELEASE, Path(folder))
        shutil.copy(CHECKOUT / "benchmarks/yardstick.py", then / "benchmarks")
        rounds = [(_figures(then, url), _figures(CHECKOUT, url)) for _ in range(_ROUNDS)]
    for name in rounds[0][0]:
        then_s, now_s = (median(figures[side][name] for figures in rounds) for side in (0, 1))
        print(f"{name}: {now_s:.3g} s, against {then_s:.3g} s at {_RELEASE}: {now_s / then_s:.2f}")
