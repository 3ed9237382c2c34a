"""What a team says about signatures. Each statement is a file of its own, so stores merge by copying."""

import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import msgspec

from crashtriage.common.clock import timestamp
from crashtriage.common.errors import UserError
from crashtriage.store.access import access_of
from crashtriage.store.errors import not_stored, unreadable
from crashtriage.store.files import json_files, write_atomically
from crashtriage.store.records import FORMAT

Action = Literal["issue", "fixed", "open", "same", "apart"]


class Subject(msgspec.Struct):
    """A signature, with some of its crashes: when new rules sign those again, the mark follows."""

    key: str
    crashes: list[str]


class Mark(msgspec.Struct):
    format: int
    time: str
    action: Action
    subjects: list[Subject]
    link: str | None = None


def write_mark(folder: Path, action: Action, subjects: list[Subject], link: str | None) -> None:
    content = msgspec.json.encode(Mark(FORMAT, timestamp(), action, subjects, link)) + b"\n"
    home = folder.parent
    try:
        write_atomically(folder / f"{os.urandom(8).hex()}.json", content, durable=True, access=access_of(home))
    except OSError as error:
        raise UserError(f"the mark was {not_stored(home, error)}") from error


class Marks:
    def __init__(self, folder: Path, current_key: Callable[[str], str | None]) -> None:
        """`current_key` gives a crash's signature under today's rules, if it is still stored."""
        self.problems: list[str] = []
        self.issues: dict[str, str] = {}
        self.fixed: dict[str, str] = {}
        self._links: defaultdict[str, set[str]] = defaultdict(set)
        for mark in sorted(self._read(folder), key=lambda mark: mark.time):
            keys = {subject.key for subject in mark.subjects}
            for subject in mark.subjects:
                keys.update(filter(None, map(current_key, subject.crashes)))
            self._apply(mark, keys)

    def _read(self, folder: Path) -> list[Mark]:
        try:
            paths = [folder / name for name in json_files(folder)]
        except OSError as error:
            self.problems.append(unreadable(folder, error))
            return []
        marks = []
        for path in paths:
            try:
                marks.append(msgspec.json.decode(path.read_bytes(), type=Mark))
            except OSError as error:
                self.problems.append(unreadable(path, error))
            except (msgspec.MsgspecError, UnicodeDecodeError) as error:
                self.problems.append(
                    f"the mark {path} is damaged ({error}). Delete that file and mark the crash again."
                )
        return marks

    def _apply(self, mark: Mark, keys: set[str]) -> None:
        for key in keys:
            if mark.action == "issue":
                self.issues[key] = mark.link or ""
            elif mark.action == "fixed":
                self.fixed[key] = mark.time
            elif mark.action == "open":
                for member in self.family(key):
                    self.fixed.pop(member, None)
            elif mark.action == "same":
                self._links[key] |= keys
            else:
                for other in self._links.pop(key, set()):
                    self._links[other].discard(key)

    def joined(self) -> list[str]:
        return list(self._links)

    def family(self, key: str) -> list[str]:
        """This signature and all that are declared the same bug, in one order for all of them."""
        found = [key]
        for member in found:
            found += self._links.get(member, set()).difference(found)
        return sorted(found)
