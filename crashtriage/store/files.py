"""Where things live, and how they are written."""

import os
from contextlib import suppress
from pathlib import Path


def store_home() -> Path:
    if chosen := os.environ.get("CRASHTRIAGE_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("crashtriage")


def cache_home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "crashtriage"


def make_private_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_private_folder(folder.parent)
        with suppress(FileExistsError):
            folder.mkdir(0o700)


def write_atomically(path: Path, content: bytes, durable: bool = False) -> None:
    """Readers see all of it or none, on NFS too. A writer that is killed leaves only a dot-file."""
    make_private_folder(path.parent)
    temporary = path.with_name(f".{os.urandom(8).hex()}.part")
    try:
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        temporary.replace(path)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise
