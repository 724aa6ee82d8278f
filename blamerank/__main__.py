"""The `blamerank` command, and `python -m blamerank`."""

import atexit
import gc
import sys


def main() -> None:
    """The imports take a moment, and Ctrl-C is as quiet during them as it is afterwards."""
    # The imports make many lasting objects. Searching those for cycles slows the start and the end.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    try:
        from blamerank.consumer.cli import app

        app.main()
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
