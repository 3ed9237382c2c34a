"""Runs in the user's Python: changes to TensorRT's bindings."""

from __future__ import annotations

import os
import shutil
import sys
from typing import TYPE_CHECKING, Any, Callable

if TYPE_CHECKING:
    from crashtriage.rules.patches import Patches, Probe

VERBOSE_FLAGS = {"trtexec": "--verbose", "tensorrt_rtx": "--verbose", "polygraphy": "-vv"}
_BUILD_METHODS = ("build_serialized_network", "build_engine_with_config", "build_engine")


def _verbose(trt: Any, probe: Probe) -> None:
    construct, verbose = trt.Logger.__init__, trt.Logger.VERBOSE

    def construct_verbose(logger: Any, *_: Any, **__: Any) -> None:
        construct(logger, verbose)
        probe.note("verbose")

    trt.Logger.__init__ = construct_verbose


def _verbose_polygraphy(module: Any, probe: Probe) -> None:
    module.G_LOGGER.module_severity = module.G_LOGGER.EXTRA_VERBOSE
    probe.note("verbose")


def _before(owner: Any, name: str, action: Callable[..., None]) -> None:
    """Call `action` with the arguments of each call of a method, if this version has that method."""
    method = getattr(owner, name, None)
    if method is None:
        return

    def preceded(*arguments: Any, **keywords: Any) -> Any:
        action(*arguments, **keywords)
        return method(*arguments, **keywords)

    setattr(owner, name, preceded)


def _set_flags(trt: Any, config: Any) -> list[str]:
    return [name for name, flag in trt.BuilderFlag.__members__.items() if config.flags >> int(flag) & 1]


def _change_config(trt: Any, probe: Probe) -> None:
    """The setting has a lower `level`, or the `flags` to clear."""

    def change(builder: Any, network: Any, config: Any, *_: Any) -> None:
        if config.builder_optimization_level > probe.setting.get("level", sys.maxsize):
            config.builder_optimization_level = probe.setting["level"]
            probe.note("changed", probe.caller())
        for name in set(probe.setting.get("flags", ())).intersection(_set_flags(trt, config)):
            config.clear_flag(getattr(trt.BuilderFlag, name))
            probe.note("changed", probe.caller())

    for name in _BUILD_METHODS:
        _before(trt.Builder, name, change)


def _capture(trt: Any, probe: Probe) -> None:
    """Keep the last ONNX model that is parsed, and note what replay.py needs to build it in the same way."""
    setup: dict[str, Any] = {"python": sys.executable, "package": trt.__name__, "profiles": {}}
    copy = os.path.join(probe.folder, "model.onnx")

    def update(**news: Any) -> None:
        setup.update(news)
        probe.note("setup", setup)

    def creating(builder: Any, flags: int = 0) -> None:
        update(network_flags=int(flags))

    def parsing(parser: Any, model: Any, path: str | None = None) -> None:
        if path and os.path.isfile(path):  # the weights may be in files beside it
            parsing_file(parser, path)
            return
        with open(copy, "wb") as file:
            file.write(model)
        update(model=copy, config=None)

    def parsing_file(parser: Any, model: str) -> None:
        update(model=os.path.abspath(model), config=None)
        shutil.copyfile(model, copy)  # the script may remove its file

    def shaping(profile: Any, input: str, min: Any, opt: Any, max: Any) -> None:
        update(profiles={**setup["profiles"], input: [list(min), list(opt), list(max)]})

    def building(builder: Any, network: Any, config: Any, *_: Any) -> None:
        update(config={"flags": _set_flags(trt, config), "level": getattr(config, "builder_optimization_level", None)})

    _before(trt.Builder, "create_network", creating)
    _before(trt.OnnxParser, "parse", parsing)
    _before(trt.OnnxParser, "parse_from_file", parsing_file)
    _before(trt.IOptimizationProfile, "set_shape", shaping)
    for name in _BUILD_METHODS:
        _before(trt.Builder, name, building)


PATCHES: Patches = {
    "verbose": {"tensorrt": _verbose, "tensorrt_rtx": _verbose, "polygraphy.logger": _verbose_polygraphy},
    "tensorrt_config": {"tensorrt": _change_config, "tensorrt_rtx": _change_config},
    "tensorrt_capture": {"tensorrt": _capture, "tensorrt_rtx": _capture},
}
