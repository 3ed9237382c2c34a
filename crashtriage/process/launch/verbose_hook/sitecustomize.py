"""Runs in the user's Python under `run --verbose-compile`, and turns each compiler's log on as it is imported."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys
from typing import Any, Callable


def _tensorrt(module: Any) -> None:
    construct, verbose = module.Logger.__init__, module.Logger.VERBOSE
    module.Logger.__init__ = lambda logger, *_, **__: construct(logger, verbose)


def _torch_tensorrt(module: Any) -> None:
    import logging

    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter(logging.BASIC_FORMAT))
    for name in ("torch_tensorrt", "torch_tensorrt [TensorRT Conversion Context]"):
        logger = logging.getLogger(name)
        logger.setLevel(logging.DEBUG)
        logger.addHandler(handler)
        logger.propagate = False
    module.logging.debug().__enter__()


def _polygraphy(module: Any) -> None:
    module.G_LOGGER.module_severity = module.G_LOGGER.EXTRA_VERBOSE


_SWITCHES: dict[str, Callable[[Any], None]] = {
    "tensorrt": _tensorrt,
    "tensorrt_rtx": _tensorrt,
    "torch_tensorrt": _torch_tensorrt,
    "polygraphy.logger": _polygraphy,
}


class _AfterImport:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path) if name in _SWITCHES else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_switch(module: Any) -> None:
            execute(module)
            try:
                _SWITCHES[name](module)
            except Exception as error:
                print(f"crashtriage: could not turn on the log of {name}: {error}", file=sys.stderr)

        spec.loader.exec_module = execute_and_switch
        return spec


def _run_the_shadowed_sitecustomize() -> None:
    others = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


sys.meta_path.insert(0, _AfterImport)
_run_the_shadowed_sitecustomize()
