"""Who may read and write what is put in a store."""

import os
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_PRIVATE = stat.S_IRWXU
_READ_AND_WRITE = 0o666


@dataclass(frozen=True)
class Access:
    folder_mode: int = _PRIVATE
    group: int = -1

    @property
    def is_shared(self) -> bool:
        return self.folder_mode != _PRIVATE

    def grant(self, descriptor: int) -> None:
        """Open a new, private file or folder to the store's other users, whatever the umask is."""
        if not self.is_shared:
            return
        is_folder = stat.S_ISDIR(os.fstat(descriptor).st_mode)
        mode = self.folder_mode if is_folder else self.folder_mode & _READ_AND_WRITE
        try:
            os.fchown(descriptor, -1, self.group)
        except OSError:
            # It keeps our own group, which must get no more than everyone does.
            mode = (mode & ~stat.S_IRWXG) | (mode & stat.S_IRWXO) << 3
        with suppress(OSError):  # some network file systems have no modes
            os.fchmod(descriptor, mode)


PRIVATE = Access()


def access_of(store: Path) -> Access:
    """The store's own permissions, as far as they show a wish to share: a plain `mkdir` lets everyone read."""
    try:
        status = store.stat()
    except FileNotFoundError:
        return PRIVATE
    mode = stat.S_IMODE(status.st_mode)
    if mode & stat.S_IWOTH:
        return Access(mode | _PRIVATE, status.st_gid)
    made_for_a_group = mode & (stat.S_IWGRP | stat.S_ISGID) or not mode & stat.S_IRWXO
    if made_for_a_group:
        return Access((mode & ~stat.S_IRWXO) | _PRIVATE, status.st_gid)
    return PRIVATE
