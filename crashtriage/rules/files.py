"""Rules are TOML data, checked against their types as they load."""

from pathlib import Path
from typing import TypeVar

import msgspec

from crashtriage.common.errors import UserError
from crashtriage.rules.folders import runtime_files

T = TypeVar("T")
USUAL_RANK = 500


class Rule(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """A misspelt key would otherwise be a rule that silently never applies."""


class RankedRule(Rule, kw_only=True):
    """Where the rules of several runtimes fit, the one with the lowest rank comes first."""

    rank: int = USUAL_RANK


def load_rules(path: Path, shape: type[T]) -> T:
    try:
        return msgspec.toml.decode(path.read_text(encoding="utf-8-sig"), type=shape)
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise UserError(f"{path}: {error}. Mend or remove that entry.") from error


def load_from_runtimes(file_name: str, shape: type[T]) -> dict[str, T]:
    """Each runtime's file of this name, by the name of its folder."""
    return {path.parent.name: load_rules(path, shape) for path in runtime_files(file_name)}
