"""The words for a job's ranks, and which of a run's failures are kept."""

import pytest

from crashtriage.common.markup import plain
from crashtriage.diagnosis.ranks import named, tell_story
from crashtriage.model.crash import Crash, Process, Thrown
from crashtriage.model.enums import Kind
from crashtriage.model.job import Job, RankState, RankStatus, job_in
from crashtriage.process.launch.failed_job import as_one_story
from crashtriage.process.launch.ranks import RankProcess

TORCHRUN = {"WORLD_SIZE": "4", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500", "TORCHELASTIC_RUN_ID": "none"}
TORCHRUN["TORCHELASTIC_RESTART_COUNT"] = "0"


def test_a_key_is_shared_by_one_job_only():
    key = job_in(TORCHRUN | {"RANK": "0"}).key
    assert job_in(TORCHRUN | {"RANK": "3", "GROUP_RANK": "1"}).key == key
    others = [{"MASTER_PORT": "29501"}, {"TORCHELASTIC_RESTART_COUNT": "1"}, {"SLURM_JOB_ID": "7"}]
    assert key not in [job_in(TORCHRUN | other).key for other in others]
    assert job_in(TORCHRUN | {"WORLD_SIZE": "1"}) is None


def test_many_ranks_are_named_briefly():
    assert named([0, 1, 2, 3, 5, 7, 8]) == "ranks 0-3, 5, 7 and 8"


@pytest.mark.parametrize(
    ("states", "odd_rank", "words"),
    [
        (["waiting barrier", "waiting all_reduce", "waiting all_reduce"], 0, "rank 0 waits in barrier, while ranks 1"),
        (["waiting barrier", "waiting barrier", "waiting barrier"], None, "ranks 0-2 wait in barrier"),
        (["victim step", "elsewhere save", "victim step"], 1, "ranks 0 and 2 gave up waiting for rank 1"),
        (["victim step", "waiting barrier", "failed load"], 2, "rank 2 failed first, in load; rank 0 fell"),
    ],
)
def test_the_odd_one_out(states, odd_rank, words):
    pairs = enumerate(map(str.split, states))
    story = tell_story([RankState(rank, RankStatus(status), place) for rank, (status, place) in pairs], len(states))
    assert story.odd_rank == odd_rank
    assert words in plain(story.sentence)


def ended(*codes):
    return [
        RankProcess(10 + rank, rank, Job("key", 4), ["python"], 0, 1 + rank, code) for rank, code in enumerate(codes)
    ]


def raised(kind, message):
    return Crash(Kind.EXCEPTION, exception=Thrown(kind, message))


def test_tracebacks_from_before_the_ranks_met_get_their_ranks():
    launchers = raised("torch.distributed.elastic.multiprocessing.errors.ChildFailedError", "")
    crashes = [raised("RuntimeError", "Connection closed by peer"), raised("ImportError", "no module"), launchers]
    (record,) = as_one_story(crashes, ended(1, 1))
    assert (record.exception.type, record.process.rank) == ("ImportError", 0)
    assert [state.status for state in record.job.ranks] == ["failed", "victim"]


def test_a_crash_outside_the_job_is_kept():
    helper, rank = (
        Crash(Kind.CRASH, process=Process(5)),
        Crash(Kind.CRASH, signal="SIGSEGV", process=Process(10, rank=0)),
    )
    assert as_one_story([helper, rank], ended(-11)) == [rank, helper]
