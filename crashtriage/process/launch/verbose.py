"""Turn the compilers' verbose logs on. Neither TensorRT nor Torch-TensorRT has a variable for that."""

from crashtriage.process.launch.patching import patch_variables
from crashtriage.rules.patches import VERBOSE, verbose_command

__all__ = ["verbose_command", "verbose_variables"]


def verbose_variables(environment: dict[str, str]) -> dict[str, str]:
    return patch_variables({VERBOSE: True}, environment)
