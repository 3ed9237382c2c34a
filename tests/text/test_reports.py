"""Labelled public reports, through the command as a user runs it."""

import pytest

from benchmarks.accuracy import REPORT_LABELS, analysed_reports, report_pair_counts, wrong_answers
from tests.text.test_pastes import DISGUISES, essence

REPORTS = sorted(REPORT_LABELS.parent.glob("*.txt"))


@pytest.fixture(scope="module")
def analysed():
    return analysed_reports(REPORT_LABELS)


def test_every_answer(analysed):
    assert len(analysed) == len(REPORTS)
    assert {label["file"]: wrong for label, record in analysed if (wrong := wrong_answers(label, record))} == {}


def test_different_bugs_never_share_an_id(analysed):
    assert report_pair_counts(analysed)[2] == 0


@pytest.mark.parametrize(
    "name", ["crlf and bom", "colours", "quoted", "actions", "rank", "docker", "indented", "trailing spaces"]
)
def test_disguises_change_nothing(analysed, name):
    texts = {label["file"]: (REPORT_LABELS.parent / label["file"]).read_text() for label, record in analysed if record}
    assert [file for file, text in texts.items() if essence(DISGUISES[name](text)) != essence(text)] == []
