import json
import multiprocessing
import os
import resource
import shutil
import signal

from crashtriage.model.crash import Crash, Frame
from crashtriage.pipeline import sign_and_store
from crashtriage.store.store import Store
from tests.support import FIXTURES, analysed, crashtriage, json_lines, latest_crash

FORK = multiprocessing.get_context("fork")


def trace(name, note=""):
    return (
        f"{note}\n#0  0x00007f0000001000 in demo::{name}() () from /lib/libdemo.so\n#1  0x00007f0000002000 in main ()\n"
    )


def add(name, note="", **options):
    return analysed("-", input=trace(name, note), **options)


def counts(*options):
    return {row["signature"]["title"].split("::")[-1]: row["count"] for row in json_lines("list", "--json", *options)}


def write_some(count=10):
    for _ in range(count):
        sign_and_store(Store(), Crash("crash", id=os.urandom(8).hex(), frames=[Frame("demo::shared()")]))
        assert Store().summaries


def test_32_writers(store_home):
    writers = [FORK.Process(target=write_some) for _ in range(32)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert {writer.exitcode for writer in writers} == {0}
    assert counts() == {"shared": 320}
    assert {path.stat().st_mode & 0o077 for path in [store_home, *store_home.rglob("*")]} == {0}


def test_killed_in_mid_write(store_home):
    def die_while_writing():
        os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
        write_some(1)

    add("kept")
    writer = FORK.Process(target=die_while_writing)
    writer.start()
    writer.join()
    assert (writer.exitcode, len(list(store_home.rglob("*.part")))) == (-9, 1)
    assert counts() == {"kept": 1}


def test_a_full_disk_still_gives_the_diagnosis(store_home):
    add("kept")
    result = crashtriage(
        "analyze", "-", input=trace("lost"), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
    )
    assert (result.returncode, "demo::lost" in result.stdout, "not stored" in result.stderr) == (1, True, True)
    assert (counts(), list(store_home.rglob("*.part"))) == ({"kept": 1}, [])


def test_one_damaged_record(store_home):
    add("kept")
    (damaged,) = store_home.rglob(f"{add('damaged')['id']}*")
    damaged.write_text('{"format": 1, "sum')
    assert damaged.name in crashtriage("list").stderr
    assert counts() == {"kept": 1}
    add("damaged")
    assert counts() == {"kept": 1, "damaged": 1}


def test_a_damaged_record_can_be_removed(store_home):
    add("kept")
    crash_id = add("damaged")["id"]
    (damaged,) = store_home.rglob(f"{crash_id}*")
    damaged.write_text('{"format": 1, "sum')
    assert f"crashtriage remove {crash_id}" in crashtriage("show", crash_id).stderr
    assert (crashtriage("remove", crash_id, "zz").returncode, damaged.exists()) == (2, True)
    assert (crashtriage("remove", crash_id[:8]).returncode, damaged.exists()) == (0, False)
    assert counts() == {"kept": 1}


def test_the_index_is_only_a_cache(tmp_path):
    environment = {"XDG_CACHE_HOME": str(tmp_path)}
    add("kept", env=environment)
    for path in tmp_path.glob("crashtriage/*/*"):
        path.write_bytes(b"junk")
    assert len(json_lines("list", "--json", env=environment)) == 1


def test_stores_merge_by_copying(store_home, tmp_path):
    other = {"CRASHTRIAGE_HOME": str(tmp_path / "other")}
    add("both", "here")
    crashtriage("mark", add("both", "there", env=other)["id"], "--issue", "https://example.org/1", env=other)
    shutil.copytree(tmp_path / "other", store_home, dirs_exist_ok=True)
    assert (counts(), latest_crash()["issue"]) == ({"both": 2}, "https://example.org/1")


def test_format_1_opens_and_is_signed_again_with_its_marks(store_home):
    shutil.copytree(FIXTURES / "store-format-1", store_home)
    crash = latest_crash()
    assert (crash["signature"]["id"], crash["issue"]) == ("ct1-b25e99197970", "https://example.org/issues/1")
    assert (len(crash["frames"]), crash["segment"]["id"]) == (10, 182)
    assert json_lines("list", "--json")[0]["signature"] == crash["signature"]


def test_a_newer_format_is_named(store_home):
    (path,) = store_home.rglob(f"{add('future')['id']}*")
    path.write_text(json.dumps({"format": 99}))
    assert "newer crashtriage" in crashtriage("list").stderr


def test_a_fixed_crash_that_returns():
    crashtriage("mark", add("bug")["signature"]["id"], "--fixed")
    assert not latest_crash()["returned"]
    assert add("bug", "again")["returned"]
    assert "RETURNED" in crashtriage("list").stdout
    crashtriage("mark", latest_crash()["id"], "--not-fixed")
    assert not latest_crash()["returned"]


def test_two_ids_declared_one_bug():
    first, second = add("one"), add("other")
    crashtriage("mark", first["id"], "--same-as", second["signature"]["id"])
    assert (counts(), latest_crash()["signature"]) == ({"other": 2}, second["signature"])
    crashtriage("mark", first["id"], "--apart")
    assert counts() == {"one": 1, "other": 1}


def test_crashes_with_no_signature_are_rows_of_their_own():
    for note in ("a", "b"):
        analysed("-", input=f"{note}\nSegmentation fault (core dumped)\n")
    assert [(row["signature"]["id"], row["count"]) for row in json_lines("list", "--json")] == [(None, 1)] * 2


def test_filters_lookup_and_removal():
    crash = add("one")
    analysed(FIXTURES / "pastes/073-log-myelin-timing-runner-stops.txt")
    assert counts("--component", "other", "--since", "1h") == {"one": 1}
    assert counts("--until", "2020-01-01") == {}
    for prefix in (crash["id"][:6], crash["signature"]["id"][:10]):
        assert json_lines("show", "--json", prefix)[0]["id"] == crash["id"]
    for arguments, message in (
        (["show", "ct1-"], "more than one"),
        (["show", "zz"], "crashtriage list"),
        (["list", "--since", "x"], "no time"),
    ):
        assert message in crashtriage(*arguments).stderr
    crashtriage("remove", crash["signature"]["id"])
    assert [row["component"] for row in json_lines("list", "--json")] == ["myelin"]


def test_a_teams_known_crashes(store_home):
    (store_home / "known").mkdir(parents=True)
    entry = '[[known]]\ntitle = "Ours"\nmatch.frames = ["demo::one"]\ncause = "Known."\nconfidence = "reproduced"\n'
    (store_home / "known/team.toml").write_text(entry)
    (store_home / "known/typo.toml").write_text(entry.replace("frames", "frame"))
    assert [known["title"] for known in add("one")["known"]] == ["Ours"]
    assert "typo.toml" in crashtriage("show").stderr
