"""How long a fresh installation takes to compile its kernels, beside the first release."""

import os
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import blamerank
from benchmarks.harness import export

_FIRST_RELEASE = "2cca959"


def compile_seconds(installed: Path, package: str) -> tuple[float, float]:
    """On the clock and of CPU, from the start of a process until an alert could be ranked."""

    def cpu_s() -> float:
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        return used.ru_utime + used.ru_stime

    code = f"from {package}.cli.compiling import ensure_compiled; ensure_compiled('default')"
    env = os.environ | {"PYTHONPATH": str(installed), "NUMBA_CACHE_DIR": str(installed / "cache")}
    started, cpu_before = time.perf_counter(), cpu_s()
    subprocess.run([sys.executable, "-c", code], cwd=installed, env=env, check=True)
    seconds = time.perf_counter() - started, cpu_s() - cpu_before
    assert any(installed.rglob("*.nbi")), "the kernels came from another cache"
    return seconds


def main() -> None:
    with TemporaryDirectory() as folder:
        then, now = (Path(folder, name, "site-packages") for name in ("then", "now"))
        export(_FIRST_RELEASE, then)
        without_cache = shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(blamerank.__file__).parent, now / "blamerank", ignore=without_cache)
        then_s, then_cpu_s = compile_seconds(then, "consumer")
        now_s, now_cpu_s = compile_seconds(now, "blamerank.consumer")
    print(f"commit {_FIRST_RELEASE}: {then_s:.1f} s, and {then_cpu_s:.1f} s of CPU")
    print(f"now: {now_s:.1f} s, and {now_cpu_s:.1f} s of CPU")
    print(f"  {now_s / then_s:.2f} of the time, {now_cpu_s / then_cpu_s:.2f} of the CPU")
