"""Which gdb to use, and how to start it so that nothing of the user's or a core's runs in it."""

import os
import shutil

INSTALL_GDB = "Install it: `sudo apt install gdb`, `sudo dnf install gdb` or `conda install -c conda-forge gdb`."
GDB_NOT_FOUND = f"gdb was not found. {INSTALL_GDB}"
SAFE_START = ["-nx", "-q", "-iex", "set auto-load off"]
_KEPT_VARIABLES = ("PATH", "HOME", "TERM", "TMPDIR", "LANG", "LC_ALL", "LC_CTYPE")


def find_gdb() -> str | None:
    if chosen := os.environ.get("CRASHTRIAGE_GDB"):
        return shutil.which(chosen)
    return shutil.which("gdb") or shutil.which("cuda-gdb")


def gdb_environment() -> dict[str, str]:
    """Without PYTHONHOME or LD_LIBRARY_PATH, which break gdb, or DEBUGINFOD_URLS, which sends it to the network."""
    return {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
