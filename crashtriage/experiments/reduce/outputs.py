"""The files that a reduction leaves. None of them may be one of the input's."""

import os
import shutil
import tempfile
from pathlib import Path

from crashtriage.common.errors import UserError
from crashtriage.experiments.reduce.formats import weights_file


def shareable_path(output: Path) -> Path:
    return output.with_suffix(f".random{output.suffix}")


def check_output(output: Path, model: Path, weight_files: list[str]) -> None:
    if output.exists() and output.samefile(model):
        raise UserError(f"--output {output} is the input. Choose another file.")
    inputs = [model, *(model.parent / name for name in weight_files)]
    for path in (output, weights_file(output), shareable_path(output), weights_file(shareable_path(output))):
        if not path.exists():
            continue
        if any(path.samefile(original) for original in inputs):
            raise UserError(
                f"--output {output} would overwrite {path}, which is part of the input. Choose another name."
            )
        if not path.is_file():
            raise UserError(f"--output {output} would replace {path}, which is not a file. Choose another name.")
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=output.parent).close()
    except OSError as error:
        raise UserError(f"--output {output} cannot be written: {error.strerror}. Choose another folder.") from error


def publish(model: Path, destination: Path) -> None:
    """Both have the same name, since a model holds the name of its weights' file."""
    if weights_file(model).exists():
        _replace(weights_file(model), weights_file(destination))
    else:
        weights_file(destination).unlink(missing_ok=True)  # an earlier result's
    _replace(model, destination)


def withdraw(model: Path) -> None:
    model.unlink(missing_ok=True)
    weights_file(model).unlink(missing_ok=True)


def _replace(source: Path, destination: Path) -> None:
    """Whole or not at all."""
    with tempfile.TemporaryDirectory(dir=destination.parent) as folder:
        os.replace(shutil.copyfile(source, Path(folder, "new")), destination)
