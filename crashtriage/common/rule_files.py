"""Rules are TOML data, checked against their types as they load."""

from pathlib import Path
from typing import TypeVar

import msgspec

from crashtriage.common.errors import UserError

T = TypeVar("T")


class Rule(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """A misspelt key would otherwise be a rule that silently never applies."""


def load_rules(path: Path, shape: type[T]) -> T:
    try:
        return msgspec.toml.decode(path.read_text(encoding="utf-8-sig"), type=shape)
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise UserError(f"{path}: {error}. Mend or remove that entry.") from error
