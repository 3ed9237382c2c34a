"""Run the script of the user's own command in this process, to see what only it knows."""

from __future__ import annotations

import os
import runpy
import shutil
import sys
import traceback
from typing import Any
from unittest import mock

import torch

_OPTIONS_WITH_A_VALUE = ("-X", "-W")


class _Loading(BaseException):
    """Not an Exception, so that the script does not catch it."""


def run_until_it_loads(settings: dict[str, Any]) -> None:
    """By then it has registered its own operators."""
    with mock.patch("torch.export.load", side_effect=_Loading), mock.patch("torch.jit.load", side_effect=_Loading):
        _run(settings)


def record_inputs(settings: dict[str, Any]) -> None:
    """Save the inputs of each call of the exported model. This process then dies, so the crashing call's remain."""
    make_module = torch.export.ExportedProgram.module

    def record(_: Any, args: Any, kwargs: Any) -> None:
        torch.save((args, kwargs), settings["inputs"])

    def watched(*args: Any, **kwargs: Any) -> Any:
        module = make_module(*args, **kwargs)
        module.register_forward_pre_hook(record, with_kwargs=True)
        return module

    with mock.patch.object(torch.export.ExportedProgram, "module", watched):
        _run(settings)


def _run(settings: dict[str, Any]) -> None:
    words = list(settings["script"])
    while words and words[0].startswith("-") and words[0] not in ("-m", "-c"):
        words = words[2:] if words[0] in _OPTIONS_WITH_A_VALUE else words[1:]
    if not words:
        return
    shutil.copyfile(settings["model"], settings["copy"])
    try:
        _as_python_would(words)
    except (_Loading, SystemExit):
        pass
    except Exception:
        traceback.print_exc()


def _as_python_would(words: list[str]) -> None:
    if words[0] == "-m":
        sys.argv = words[1:]
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
    elif words[0] == "-c":
        sys.argv = ["-c", *words[2:]]
        exec(compile(words[1], "<string>", "exec", dont_inherit=True), {"__name__": "__main__"})
    else:
        sys.argv = words
        sys.path.insert(0, os.path.dirname(os.path.abspath(words[0])))
        runpy.run_path(words[0], run_name="__main__")
