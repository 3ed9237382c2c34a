"""The `crashtriage` entry point."""

import gc
import importlib
import os
import sys
from contextlib import suppress
from typing import Annotated

import typer

from crashtriage.cli.shared import Verbose, say
from crashtriage.common.errors import UserError

# Each command's module in this package, and its function there.
_COMMANDS = {
    "run": ("run", "run"),
    "investigate": ("investigate", "investigate"),
    "attach": ("attach", "attach"),
    "analyze": ("analyze", "analyze"),
    "list": ("records", "list_crashes"),
    "show": ("records", "show"),
    "report": ("report", "report"),
    "mark": ("records", "mark"),
    "remove": ("records", "remove"),
    "check": ("check", "check"),
    "reduce": ("reduce", "reduce"),
    "debug": ("tools", "debug"),
    "doctor": ("tools", "doctor"),
}
# For these, options after the program's name are the program's, with or without `--`.
_RUN_A_PROGRAM = ("run", "investigate")
_BAD_INPUT = 2
_STOP_BISECT = 128  # `git bisect run` would take 2 for a bad commit


def main() -> None:
    # numpy would start a thread a processor. A program under `run` gets the environment from before this.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    gc.set_threshold(200_000)  # a large store is many small objects, none in cycles
    _fill_closed_streams()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    command = next((word for word in sys.argv[1:] if not word.startswith("-")), None)
    status = _status(build_app(command))
    with suppress(OSError):
        sys.stdout.flush()
    if command == "check" and status == _BAD_INPUT:
        status = _STOP_BISECT
    os._exit(status)  # tearing the interpreter down would only add to every command's time


def build_app(wanted: str | None = None) -> typer.Typer:
    """Building a command takes time, so only the wanted one is built if it exists."""
    app = typer.Typer(
        callback=_common_options,
        context_settings={"help_option_names": ["-h", "--help"]},
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name in [wanted] if wanted in _COMMANDS else _COMMANDS:
        module, function = _COMMANDS[name]
        register = app.command(name, context_settings={"allow_interspersed_args": name not in _RUN_A_PROGRAM})
        register(getattr(importlib.import_module(f"crashtriage.cli.{module}"), function))
    return app


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version

        print(f"crashtriage, version {version('crashtriage')}")
        raise typer.Exit


def _common_options(
    verbose: Verbose = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find the real cause of a native crash in Torch-TensorRT, TensorRT or PyTorch."""


def _fill_closed_streams() -> None:
    """Or the next file opened would take their numbers. They stay closed for a program under `run`."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    sys.stdout = sys.stdout or os.fdopen(descriptor, "w", closefd=False)
    sys.stderr = sys.stderr or os.fdopen(descriptor, "w", closefd=False)


def _status(app: typer.Typer) -> int:
    try:
        app(prog_name="crashtriage")
    except SystemExit as ending:
        return int(ending.code or 0)
    except UserError as error:
        say(str(error))
    except OSError as error:
        place = error.filename or "a system call failed"
        say(f"{place}: {error.strerror or error}. Check the path, its permissions and the free space.")
    except Exception as error:
        import logging

        logging.getLogger(__name__).debug("the error's traceback", exc_info=True)
        say(f"this is a bug in crashtriage: {error!r}. Please report it, with what `crashtriage --verbose ...` prints.")
    return _BAD_INPUT
