"""The `crashtriage` entry point."""

import gc
import os
import signal
import sys
from contextlib import suppress

import click

from crashtriage.cli import analyze, records, reduce, report, run, tools
from crashtriage.cli.shared import say
from crashtriage.common.errors import UserError

_COMMANDS = [
    *(run.run, analyze.analyze, records.list_crashes, records.show, report.report, records.mark, records.remove),
    *(reduce.check, reduce.reduce, tools.debug, tools.doctor),
]
app = click.Group(
    commands=_COMMANDS,
    help="Find the real cause of a native crash in Torch-TensorRT, TensorRT or libtorch.",
    context_settings={"help_option_names": ["-h", "--help"]},
)
click.version_option(package_name="crashtriage")(app)


def main() -> None:
    # numpy would start a thread a processor. A program under `run` gets the environment from before this.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    gc.set_threshold(200_000)  # a large store is many small objects, none in cycles
    _fill_closed_streams()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = _status()
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(status)  # tearing the interpreter down would only add to every command's time


def _fill_closed_streams() -> None:
    """Or the next file opened would take their numbers. They stay closed for a program under `run`."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    sys.stdout, sys.stderr = (
        stream or os.fdopen(descriptor, "w", closefd=False) for stream in (sys.stdout, sys.stderr)
    )


def _status() -> int:
    try:
        return int(app(prog_name="crashtriage", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
    except UserError as error:
        say(str(error))
    except OSError as error:
        say(
            f"{error.filename or 'a system call failed'}: {error.strerror}. "
            f"Check the path, its permissions and the free space."
        )
    except click.Abort:
        return 128 + signal.SIGINT
    return 2
