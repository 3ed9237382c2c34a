"""The test that pytest was running."""

from __future__ import annotations

from typing import Mapping

_STAGES = (" (setup)", " (call)", " (teardown)")


def running_test(variables: Mapping[str, str]) -> str | None:
    """pytest keeps its id in the environment, which the test's child processes inherit."""
    test = variables.get("PYTEST_CURRENT_TEST", "")
    return test.rpartition(" (")[0] if test.endswith(_STAGES) else None
