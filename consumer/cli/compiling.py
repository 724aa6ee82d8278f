"""Gets the kernels ready before a command needs them."""

import subprocess
import sys

from consumer.cli.display import note, progress
from consumer.engine.settings import Profile
from consumer.engine.warmup import is_cached, warm_up


def ensure_compiled(profile: Profile, quiet: bool = False) -> None:
    if not is_cached(profile):
        if not quiet:
            note("Compiling the kernels. This happens once, and takes about half a minute.")
        # In a child process, which takes the compiler's 130 MiB away with it.
        script = f"from consumer.engine.warmup import warm_up; warm_up({profile!r})"
        with progress("Compiling"):
            subprocess.run([sys.executable, "-P", "-c", script], check=False, capture_output=True)
    warm_up(profile)
