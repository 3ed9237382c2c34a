import signal

import pytest

import crashtriage
from tests.support import FIXTURES


@pytest.mark.timeout(120)
def test_workers_end_even_if_they_miss_a_signal():
    pastes = sorted((FIXTURES / "pastes").glob("001*.txt"))
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    try:
        assert len(crashtriage.analyze(*pastes, jobs=2)) == len(pastes)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
