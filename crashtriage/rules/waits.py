"""What each `waits.toml` says: the calls in which a runtime waits, and its launchers of ranks."""

from functools import cache

from crashtriage.model.hang import Awaited
from crashtriage.rules.files import RankedRule, Rule, load_from_runtimes


class WaitRule(RankedRule, kw_only=True):
    """Each pattern must match a whole name. Its first group, if it has one, names what is awaited."""

    awaited: Awaited
    functions: tuple[str, ...] = ()  # native ones, above the innermost Python frame
    python_functions: tuple[str, ...] = ()  # as "/path/file.py:function", above the user's innermost frame
    paths: tuple[str, ...] = ()  # where such a Python call has a lock file's path: self.lock_file_path
    spins: bool = False  # it may keep a processor busy while it waits


class Launcher(Rule):
    """Starts the ranks of a job."""

    error: str | None = None  # the end of the type of the error with which it reports that a rank failed
    python_function: str | None = None  # a pattern for its call in each rank, if it sets no variable for the rank
    rank_variable: str = ""  # of that call


class _File(Rule):
    wait: tuple[WaitRule, ...] = ()
    launcher: tuple[Launcher, ...] = ()


@cache
def wait_rules() -> list[WaitRule]:
    rules = [rule for file in load_from_runtimes("waits.toml", _File).values() for rule in file.wait]
    return sorted(rules, key=lambda rule: rule.rank)


@cache
def launchers() -> list[Launcher]:
    return [launcher for file in load_from_runtimes("waits.toml", _File).values() for launcher in file.launcher]
