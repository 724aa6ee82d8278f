"""Runs the benchmarks. From the checkout: python -m benchmarks [NAME ...]"""

import platform
import sys
from importlib import import_module

from blamerank.consumer.cli.compiling import ensure_compiled

NAMES = (
    "ranking",
    "streams",
    "release",
    "storm",
    "memory",
    "overload",
    "first_start",
    "polling",
    "logs",
    "traces",
    "kubernetes",
    "onsets",
)

if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"unknown benchmark {unknown.pop()}; there are: {', '.join(NAMES)}")
ensure_compiled("default")
ensure_compiled("paper")
print(f"Python {platform.python_version()} on {platform.machine()}.")
for name in sys.argv[1:] or NAMES:
    print(f"\n## {name}", flush=True)
    import_module(f"benchmarks.{name}").main()
