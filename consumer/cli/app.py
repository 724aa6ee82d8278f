"""The entry point: finds the subcommand, and turns expected failures into one message."""

import os
import sys
from importlib import import_module
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from blamerank.consumer.errors import BlamerankError
from blamerank.consumer.text import flatten

# Subcommand to module. Each module has one function, `command`.
_MODULES = {
    "demo": "demo",
    "ask": "ask",
    "run": "run",
    "leads": "leads",
    "report": "report",
    "verdict": "verdict",
    "mcp": "mcp",
    "doctor": "doctor",
    "notify": "notify",
    "record": "record",
    "replay": "replay",
    "import": "import_csv",
    "eval": "evaluate",
    "schema": "schema",
}


class _LazyGroup(TyperGroup):
    """Imports only the subcommand that runs: Numba and the MCP SDK are slow to load."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in _MODULES:
            return None
        single = typer.Typer(add_completion=False)
        single.command(cmd_name)(
            import_module(f"blamerank.consumer.cli.{_MODULES[cmd_name]}").command
        )
        return typer.main.get_command(single)


app = typer.Typer(
    cls=_LazyGroup, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"blamerank {version('blamerank')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Ranked root-cause leads for every alert. New here? Try `blamerank demo`."""


def main() -> None:
    try:
        app(prog_name="blamerank")
    except BrokenPipeError:
        # The reader (`head`, say) has left; keep the interpreter from flushing to it at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        sys.exit(f"blamerank: {flatten(where + (error.strerror or str(error)), 2000)}")
    except BlamerankError as error:
        sys.exit(f"blamerank: {flatten(str(error), 2000)}")
    except Exception as error:
        # Imported late: it is slow to load, and many commands have no use for it.
        from redis.exceptions import RedisClusterException, RedisError

        if not isinstance(error, RedisError | RedisClusterException):
            raise
        sys.exit(f"blamerank: Redis: {flatten(str(error), 2000)}")
