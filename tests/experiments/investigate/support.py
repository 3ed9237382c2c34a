"""Run `investigate`, and read what it leaves."""

import json
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.support import FIXTURES, crashtriage

PROGRAMS = FIXTURES / "investigate"


@dataclass
class Investigated:
    status: int
    screen: str
    record: dict | None
    issue: str

    @property
    def runs(self):
        return len(re.findall(r"^crashtriage: run \d+", self.screen, re.MULTILINE))

    @property
    def cause(self):
        return self.record["cause"]

    def row(self, words):
        return next(row for row in self.record["experiments"] if words in row["change"])


def investigated(*command, options=(), **settings):
    with tempfile.TemporaryDirectory() as folder:
        records, issue = Path(folder, "records.json"), Path(folder, "issue.md")
        result = crashtriage("investigate", "--json", records, "--report", issue, *options, "--", *command, **settings)
        assert "Traceback" not in result.stderr and "could not be finished" not in result.stderr, result.stderr
        (record,) = [json.loads(line) for line in records.read_text().splitlines()] or [None]
        return Investigated(result.returncode, result.stderr, record, issue.read_text() if record else "")


def line_of(path, text):
    """As in heap.c:14."""
    number = next(number for number, line in enumerate(path.read_text().splitlines(), 1) if text in line)
    return f"{path.name}:{number}"
