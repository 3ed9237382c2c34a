"""The `crashtriage` entry point."""

import gc
import os
import signal
import sys
from contextlib import suppress

import typer

from crashtriage.cli import analyze, records, reduce, report, run, tools
from crashtriage.cli.shared import say
from crashtriage.errors import UserError

app = typer.Typer(
    help="Find the real cause of a native crash in Torch-TensorRT, TensorRT or libtorch.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for commands in (run, analyze, records, report, reduce, tools):
    app.add_typer(commands.app)


def main() -> None:
    # numpy would start a thread a processor. A program under `run` gets the environment from before this.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    gc.set_threshold(200_000)  # a large store is many small objects, none in cycles
    if sys.stdout:
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = _status()
    with suppress(OSError, AttributeError):
        sys.stdout.flush()
    os._exit(status)  # tearing the interpreter down would only add to every command's time


def _status() -> int:
    try:
        app(prog_name="crashtriage")
    except SystemExit as leaving:
        return int(leaving.code or 0)
    except UserError as error:
        say(str(error))
    except OSError as error:
        say(
            f"{error.filename or 'a system call failed'}: {error.strerror}. "
            f"Check the path, its permissions and the free space."
        )
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 2
