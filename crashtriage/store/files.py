"""Where things live, and how they are written."""

import os
import time
from pathlib import Path

from crashtriage.store.access import PRIVATE, Access

_SECONDS_TO_SHARE = 1.0


def store_home() -> Path:
    if chosen := os.environ.get("CRASHTRIAGE_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("crashtriage")


def cache_home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "crashtriage"


def json_files(folder: str | Path) -> list[str]:
    """Unlike `glob`, this does not take a folder that cannot be read for an empty one."""
    try:
        return [name for name in os.listdir(folder) if name.endswith(".json")]
    except (FileNotFoundError, NotADirectoryError):
        return []


def write_atomically(path: Path, content: bytes, durable: bool = False, access: Access = PRIVATE) -> None:
    """Readers see all of it or none, on NFS too. A writer that is killed leaves only a dot-file."""
    temporary = path.with_name(f".{os.urandom(8).hex()}.part")
    descriptor = _create(temporary, access)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
            access.grant(descriptor)
        temporary.replace(path)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise


def _create(path: Path, access: Access) -> int:
    deadline = time.monotonic() + _SECONDS_TO_SHARE
    while True:
        try:
            _make_folder(path.parent, access)
            return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        except PermissionError:
            # Another user may have made a folder on the way, and be about to open it to us.
            if not access.is_shared or time.monotonic() > deadline or not _lies_in_a_new_folder(path):
                raise
            time.sleep(_SECONDS_TO_SHARE / 20)


def _lies_in_a_new_folder(path: Path) -> bool:
    nearest = next(folder for folder in path.parents if os.path.isdir(folder))
    return abs(time.time() - nearest.stat().st_ctime) < _SECONDS_TO_SHARE


def _make_folder(folder: Path, access: Access) -> None:
    if folder.is_dir():
        return
    _make_folder(folder.parent, access)
    try:
        folder.mkdir(0o700)
    except FileExistsError:
        return
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        access.grant(descriptor)
    finally:
        os.close(descriptor)
