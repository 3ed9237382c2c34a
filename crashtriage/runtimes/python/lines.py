"""pytest in text: the test that was running when the process died."""

from crashtriage.model.crash import Crash
from crashtriage.model.enums import Kind
from crashtriage.text.hooks import Surroundings
from crashtriage.text.patterns import lazy

# tests/test_model.py::TestExport::test_dynamic[fp16], which `pytest -v` prints before it runs the test.
_STARTED = lazy(r"([\w./-]{1,300}\.py::[\w:]{1,300}(?:\[[^\]]{0,300}\])?)(.*)")
_ENDED = lazy(r" (?:PASSED|FAILED|SKIPPED|XFAIL|XPASS|ERROR)\b")


def amend(crash: Crash, around: Surroundings) -> None:
    if crash.test or crash.kind == Kind.EXCEPTION or ".py::" not in around.text:
        return
    lines = [*around.before, *around.own[:1]]
    for index in reversed(range(len(lines))):
        if started := _STARTED.match(lines[index]):
            has_ended = any(_ENDED.search(f" {line}") for line in (started[2], *lines[index + 1 :]))
            crash.test = None if has_ended else started[1]
            return
