"""Hide who and where: user names, home folders, hosts and addresses."""

import getpass
import os
import platform
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

from crashtriage.model.case import Case
from crashtriage.model.overview import Bug
from crashtriage.privacy.addresses import FILE_ENDINGS, host_names, ip_addresses, without_addresses
from crashtriage.privacy.strings import SYMBOLS, map_strings, word_set
from crashtriage.privacy.typeable import typeable

T = TypeVar("T", Case, Bug)
_USER = r"(?P<user>[\w@-](?:[\w.@-]{0,62}\w)?)"
# /home/NAME, /nfs/site/home2/NAME, /Users/NAME, C:\Users\NAME, and root's. NVIDIA's own builds are under /root/gpgpu.
_HOME_FOLDER = re.compile(
    rf"(?:(?<![\w.~/-])(?:/[\w.-]{{1,40}}){{0,8}}?/(?:home[\ds]?|Users)/|[A-Z]:\\+Users\\+){_USER}"
    r"|(?<![\w./~])/root(?![\w.-]|/gpgpu)"
)
# Other folders that are named after a user: /lustre/ml/users/NAME, /tmp/torchinductor_NAME, /tmp/pytest-of-NAME
_USERS_FOLDER = re.compile(rf"(?P<parent>/(?:users?|people|u|home[\ds]?|Users)/|/torchinductor_|/pytest-of-){_USER}")
# On clusters, what follows /scratch is a user or a project. It may be a plain word, so it is hidden only in that place.
_SCRATCH_FOLDER = re.compile(
    r"(?P<parent>/(?:scratch\d{0,2}|(?:gpfs|lustre|beegfs)\d?/work)/)"
    r"(?!(?:users?|data|datasets|models|projects?|shared|tmp)\b(?![.-]))"
    r"(?P<user>[\w.@-]{1,64}(?=/)|[\w-]{1,64}(?![.-]?\w))"  # a folder, or a last part with no file ending
)
# Hiding these would garble a report and protect no one.
_ANONYMOUS = word_set(
    "address admin cache command cpu crashtriage cuda debian email false git host localhost model name none nvidia "
    "python root runner self torch true ubuntu user"
)
_WITH_COMMANDS = "Diagnosis.steps"
_CODE_SPAN = re.compile(r"`[^`]+`")


def anonymised(case: T) -> T:
    """All the text of a case, conclusions as well as evidence, fit to be posted."""
    return map_strings(case, _Anonymiser(case).hide)


class _Anonymiser:
    """Reads the whole case first, so that a name which one line gives away is hidden in all the others."""

    def __init__(self, case: Case | Bug) -> None:
        crash = case.example.crash if isinstance(case, Bug) else case.crash
        environment = crash.environment
        texts = [*_free_text(case), " ".join(crash.command), " ".join(crash.process.arguments)]
        names = {*environment.private_names, *_own_names()}
        for text in texts:
            names.update(match["user"] for match in _HOME_FOLDER.finditer(text) if match["user"])
            names.update(filter(_is_a_user, (match["user"] for match in _USERS_FOLDER.finditer(text))))
            names.update(host_names(text))
        versions = environment.versions.values()
        self._addresses = names.union(*(ip_addresses(text, versions) for text in texts)) - {"127.0.0.1"}
        homes = [name.rstrip("/") for name in names if name.startswith("/") and name.count("/") > 1]
        self._homes = re.compile(rf"{_any_of(homes)}(?![\w-]|\.\w)")
        self._names = re.compile(rf"(?<![A-Za-z0-9]){_any_of(_telling_words(names))}(?![A-Za-z0-9])")

    def hide(self, field: str, text: str) -> str:
        if field in SYMBOLS:
            return text
        text = _HOME_FOLDER.sub("~", self._homes.sub("~", text))
        text = without_addresses(text, self._addresses)
        text = _SCRATCH_FOLDER.sub(_without_user, _USERS_FOLDER.sub(_without_user, text))
        text = self._names.sub("<name>", text)
        if field == _WITH_COMMANDS:
            return _CODE_SPAN.sub(lambda command: typeable(command[0]), text)
        return text


def _free_text(case: Case | Bug) -> set[str]:
    texts = set()

    def collect(field: str, text: str) -> str:
        if field not in SYMBOLS:
            texts.add(text)
        return text

    map_strings(case, collect)
    return texts


def _own_names() -> Iterator[str]:
    yield platform.node()
    yield os.path.expanduser("~")
    with suppress(KeyError, OSError):
        yield getpass.getuser()


def _telling_words(names: set[str]) -> Iterator[str]:
    """Each name, and a host's without its domain."""
    for name in names:
        for word in (name, name.partition(".")[0]):
            is_a_name = len(word) > 2 and not word.startswith("/") and any(map(str.isalpha, word))
            if is_a_name and word.lower() not in _ANONYMOUS:
                yield word


def _without_user(match: re.Match[str]) -> str:
    return f"{match['parent']}<name>" if _is_a_user(match["user"]) else match[0]


def _is_a_user(name: str) -> bool:
    return name not in _ANONYMOUS and not name.isdecimal() and not name.endswith(FILE_ENDINGS)


def _any_of(words: Iterable[str]) -> str:
    """A pattern that prefers the longest word, and matches nothing if there is none."""
    choices = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    return f"(?:{choices})" if choices else "(?!)"
