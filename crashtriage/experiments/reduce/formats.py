"""What a reduction needs from a model format."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from crashtriage.experiments.reduce.graph import Cut, Feed, Graph
from crashtriage.model.crash import Crash

# A script spells out a real constant of up to this many values. It looks a larger one up, as `large_values[name]`.
MOST_VALUES_IN_SCRIPT = 1024
LOOKS_VALUES_UP = "large_values["


@dataclass
class Constant:
    """A weight, a buffer or an example input: anything that may be private."""

    name: str
    size: int  # in elements
    is_float: bool
    is_structure: bool = False  # a shape or an axis, which is part of the graph and always stays


class Format(Protocol):
    """The original model, which is only ever read.

    A model is written as the file `path`, and perhaps its weights as `weights_file(path)`.
    """

    feeds: list[Feed]  # the best first
    python: list[str]  # the command that starts the user's Python
    script_python: list[str]  # one that can surely rebuild the model
    weight_files: list[str]  # the original's, relative to its folder

    def write_harmless(self, path: Path) -> None:
        """A model with none of the original's operators."""

    def graph(self, crash: Crash, run: Callable[[Path], object]) -> Graph:
        """`run` runs the command on a model, for a format that must see which inputs the command gives."""

    def write(self, cut: Cut, path: Path) -> bool:
        """False if this cut gives no valid model."""

    def listing(self, cut: Cut) -> list[str]:
        """The small model as text, with shapes and no weight's values."""

    def constants(self, cut: Cut) -> list[Constant]: ...

    def write_shareable(self, cut: Cut, real: list[str], path: Path) -> str | None:
        """Make up every constant but those in `real`, and return Python source that writes the same model to `path`.

        The model is made by running that source, so it holds nothing else. None if that gives no valid model.
        """

    def endings(self, crash: Crash) -> list[str]:
        """Python source that may crash in this way on the model at `path`, the likeliest first."""

    def close(self) -> None: ...


def weights_file(model: Path) -> Path:
    return model.with_name(f"{model.name}.data")
