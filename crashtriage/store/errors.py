"""Why the store could not be read or written, and what to do about it."""

import errno
from pathlib import Path


def not_stored(home: Path, error: OSError) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        cure = "Free some room"
    elif error.errno == errno.EFBIG:
        cure = "Raise the limit on file sizes (ulimit -f)"
    elif isinstance(error, PermissionError):
        cure = f"Ask its owner for the right to write in all of it (chmod -R g+rwX {home})"
    elif isinstance(error, (NotADirectoryError, FileExistsError)):
        cure = "Move away the file that stands where a folder belongs"
    else:
        cure = "Check its file system"
    return f"not stored in {home}: {error.strerror}. {cure}, or set CRASHTRIAGE_HOME to another folder."


def unreadable(path: str | Path, error: OSError) -> str:
    """The file may well be whole, so this never advises deleting it."""
    if isinstance(error, PermissionError):
        return f"{path} cannot be read: {error.strerror}. Its owner can share it with chmod g+rX."
    return f"{path} cannot be read: {error.strerror}. Check its file system, and try again."
