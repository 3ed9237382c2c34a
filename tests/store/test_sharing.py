"""Under root, each command runs as a user of its own. Otherwise one user plays all, and the modes are the proof."""

import contextlib
import errno
import multiprocessing
import os
import stat
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

from crashtriage.cli.main import build_app
from crashtriage.common.errors import UserError
from crashtriage.store.errors import not_stored

IS_ROOT = os.geteuid() == 0
FIRST, SECOND = 61001, 61002
TEAM = 61000 if IS_ROOT else os.getegid()


@pytest.fixture
def home():
    """Other users cannot reach pytest's own temporary folders."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o1777)
        for name in ("one", "two"):
            trace = f"#0  0x00007f0000001000 in demo::{name}() () from /lib/libdemo.so\n#1  0x7f0000002000 in main ()\n"
            Path(folder, name).write_text(trace)
            Path(folder, name).chmod(0o644)
        yield Path(folder, "store")


def make_store(home, mode):
    home.mkdir()
    os.chown(home, -1, TEAM)
    home.chmod(mode)


def as_user(user, home, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        return child.submit(_become_and_run, user, home, arguments).result()


def _become_and_run(user, home, arguments):
    os.chdir(home.parent)
    # Python itself may lie where only root can read, so a rehearsal loads the modules first.
    os.environ["CRASHTRIAGE_HOME"] = tempfile.mkdtemp(dir=home.parent)
    for rehearsal in (["analyze", "one"], ["list"], ["show"], ["mark", "ct1-", "--fixed"], ["remove", "ct1-"]):
        _run(rehearsal)
    if IS_ROOT:
        os.setgroups([TEAM])
        os.setgid(user)
        os.setuid(user)
    os.umask(0o077)
    os.environ.update(CRASHTRIAGE_HOME=str(home), XDG_CACHE_HOME=str(home.parent / f"cache-{user}"))
    return _run(arguments)


def _run(arguments):
    with tempfile.TemporaryFile("w+") as output, contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        try:
            build_app()(list(arguments), standalone_mode=False)
        except UserError as error:
            print(error)
        output.seek(0)
        return output.read()


def modes(home):
    paths = list(home.rglob("*"))
    assert paths
    return {stat.S_IMODE(path.stat().st_mode) for path in paths}


@pytest.mark.parametrize("mode", [0o2777, 0o2770, 0o770])
def test_two_users_share_a_store_that_its_folder_shares(home, mode):
    make_store(home, mode)
    as_user(FIRST, home, "analyze", "one")
    assert "marked" in as_user(FIRST, home, "mark", "ct1-", "--issue", "https://example.org/1")
    assert "https://example.org/1" in as_user(SECOND, home, "show")
    assert "marked" in as_user(SECOND, home, "mark", "ct1-", "--fixed")
    assert "removed 1" in as_user(SECOND, home, "remove", "ct1-")
    assert "not stored" not in as_user(SECOND, home, "analyze", "one", "two")
    listed = as_user(FIRST, home, "list")
    assert ("demo::one" in listed, "demo::two" in listed, "cannot be read" in listed) == (True, True, False)
    assert modes(home) == {mode, mode & 0o666}
    assert {path.stat().st_gid for path in home.rglob("*")} == {TEAM}


def test_a_new_store_is_private_even_in_a_shared_folder(home):
    as_user(FIRST, home, "analyze", "one")
    assert modes(home) == {0o700, 0o600}
    assert stat.S_IMODE(home.stat().st_mode) == 0o700


@pytest.mark.parametrize(
    ("mode", "expected"), [(0o755, {0o700, 0o600}), (0o2775, {0o2770, 0o660}), (0o750, {0o750, 0o640})]
)
def test_strangers_may_read_only_where_they_may_write(home, mode, expected):
    make_store(home, mode)
    if IS_ROOT:
        os.chown(home, FIRST, TEAM)
    as_user(FIRST, home, "analyze", "one")
    assert modes(home) == expected


@pytest.mark.parametrize(
    ("code", "cure"), [(errno.ENOSPC, "room"), (errno.EFBIG, "ulimit"), (errno.EROFS, "file system")]
)
def test_each_failure_to_store_has_its_own_cure(code, cure):
    assert cure in not_stored(Path("/store"), OSError(code, "it failed"))


def test_what_cannot_be_read_is_not_called_damaged(home):
    make_store(home, 0o2770)
    as_user(FIRST, home, "analyze", "one")
    as_user(FIRST, home, "mark", "ct1-", "--fixed")
    for path in home.rglob("*.json"):
        path.chmod(0)
    for command, mentions in (("list", 2), ("show", 1)):
        said = as_user(SECOND, home, command)
        assert said.count("cannot be read: Permission denied") == mentions
        assert "damaged" not in said and "delete" not in said.lower()


def test_a_refused_write_names_the_permissions(home):
    make_store(home, 0o550)
    said = as_user(SECOND, home, "analyze", "one")
    assert ("demo::one" in said, "Permission denied" in said, "chmod" in said, "room" in said) == (
        True,
        True,
        True,
        False,
    )


def test_a_store_that_cannot_be_changed_names_the_cause(home):
    make_store(home, 0o2770)
    as_user(FIRST, home, "analyze", "one")
    (record,) = home.rglob("*.json")
    for folder in (record.parent, home):
        folder.chmod(0o550)
    assert "cannot be removed: Permission denied" in as_user(SECOND, home, "remove", "ct1-")
    assert "the mark was not stored" in as_user(SECOND, home, "mark", "ct1-", "--fixed")
    assert record.exists()
