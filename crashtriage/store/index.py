"""A cache of every record's summary. Each read checks it against the folders, so it needs no lock."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import msgspec

from crashtriage.common.errors import UserError
from crashtriage.store.errors import unreadable
from crashtriage.store.files import cache_home, json_files, write_atomically
from crashtriage.store.records import Summary, read_summary, rules_fingerprint

# Records never change, except by damage. In larger folders that shows when one is opened, as a stat each is too slow.
_MOST_CHECKED = 1000
_SHARDS = "0123456789abcdef"  # a record lies in the folder that its first digit names


class _Row(msgspec.Struct, array_like=True, gc=False):
    summary: Summary
    stamp: int = 0


class _Shard(msgspec.Struct):
    rules: int
    rows: dict[str, _Row]


class Index:
    def __init__(self, records: Path) -> None:
        self.problems: list[str] = []
        self._records = records
        self._cache = cache_home() / hashlib.sha256(os.fsencode(records)).hexdigest()[:16]

    def path_of(self, name: str) -> Path:
        return self._records / name[0] / name

    def files(self) -> list[Path]:
        """Every record that can be seen, whole or not."""
        paths: list[Path] = []
        for shard in _SHARDS:
            with suppress(OSError):  # `read` reports it
                paths += [self._records / shard / name for name in json_files(self._records / shard)]
        return paths

    def read(self, fresh: dict[str, Summary]) -> dict[str, Summary]:
        """By file name, the fullest record of each crash. `fresh` has those that this process has just written."""
        self.problems = []
        summaries: dict[str, Summary] = {}
        for shard in _SHARDS:
            rows = self._shard(shard, fresh)
            fullest = {row.summary.id: name for name, row in rows.items()}
            summaries.update({name: rows[name].summary for name in fullest.values()})
        return summaries

    def _shard(self, shard: str, fresh: dict[str, Summary]) -> dict[str, _Row]:
        folder = f"{self._records}/{shard}"
        try:
            names = json_files(folder)
        except OSError as error:
            self.problems.append(unreadable(folder, error))
            return {}
        cached = self._load(shard)
        if len(names) > _MOST_CHECKED and cached.keys() == set(names):
            return cached
        rows = self._rows(folder, sorted(names), cached, fresh)
        if rows != cached:
            with suppress(OSError):
                write_atomically(self._cache / shard, msgspec.msgpack.encode(_Shard(rules_fingerprint(), rows)))
        return rows

    def _rows(
        self, folder: str, names: list[str], cached: dict[str, _Row], fresh: dict[str, Summary]
    ) -> dict[str, _Row]:
        checked = len(names) <= _MOST_CHECKED
        rows = {}
        for name in names:
            path, row = f"{folder}/{name}", cached.get(name)
            try:
                stamp = os.stat(path).st_ctime_ns if checked else 0
                if row is None or (checked and row.stamp != stamp):
                    row = _Row(fresh.get(name) or read_summary(path), stamp)
                rows[name] = row
            except FileNotFoundError:
                continue  # removed since the folder was listed
            except OSError as error:
                self.problems.append(unreadable(path, error))
            except UserError as problem:
                self.problems.append(str(problem))
        return rows

    def _load(self, shard: str) -> dict[str, _Row]:
        with suppress(OSError, msgspec.MsgspecError, UnicodeDecodeError):
            stored = msgspec.msgpack.decode((self._cache / shard).read_bytes(), type=_Shard)
            return stored.rows if stored.rules == rules_fingerprint() else {}
        return {}
