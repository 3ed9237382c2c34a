"""A file lends its symbols only when it is the one that was loaded."""

import lzma
import os
import shutil
import subprocess

import pytest

from tests.support import analysed, caught, compile_native, functions, gdb_core, own_core

NAMED = ["original", "entry", "main"]
NO_BUILD_ID = "-Wl,--build-id=none"
HOST = r"""
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
int main(int count, char **words) {
  void *library = dlopen(words[1], RTLD_NOW);
  if (getenv("AS_DATA")) {
    int file = open(words[1], O_RDONLY);
    mmap(0, atoi(getenv("AS_DATA")) ?: lseek(file, 0, SEEK_END), PROT_READ, MAP_PRIVATE, file, 0);
  }
  if (count > 2) rename(words[2], words[1]);
  ((void (*)(void))dlsym(library, "entry"))();
  return 0;
}
"""


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    source = tmp_path_factory.mktemp("host") / "host.c"
    source.write_text(HOST)
    return compile_native(source, source.with_suffix(""), "-ldl", "-w")


def plugin(path, name, *flags):
    """Two of these differ only in one constant, and in the name of a function that is not exported."""
    source = path.with_name("plugin.c")
    source.write_text(f"static void {name}(int *p) {{ *p = {ord(name[0])}; }}\nvoid entry(void) {{ {name}(0); }}\n")
    path.unlink(missing_ok=True)
    return compile_native(source, path, "-shared", "-fPIC", *flags)


def late_build_id(folder):
    """Puts the note past the first page, as patchelf does."""
    script = folder / "late.ld"
    script.write_text("SECTIONS { .note.gnu.build-id : { *(.note.gnu.build-id) } } INSERT AFTER .eh_frame;")
    return f"-Wl,-T,{script}"


def problem(crash):
    (module,) = (module for module in crash["modules"] if module["path"].endswith("libplugin.so"))
    return module["problem"]


@pytest.mark.parametrize("size", ["0", "4096"], ids=["whole", "one page"])
@pytest.mark.parametrize("layout", ["-Wl,-z,separate-code", "-Wl,-z,noseparate-code"])
def test_a_library_that_is_also_mapped_as_data(host, size, layout, tmp_path):
    command = [host, plugin(tmp_path / "libplugin.so", "original", layout)]
    live = caught(*command, options=["--core", tmp_path / "own"], env={"AS_DATA": size})
    cores = [tmp_path / "own", gdb_core(command, tmp_path / "gdb", env={"AS_DATA": size})]
    for crash in (live, *map(analysed, cores)):
        assert (functions(crash), problem(crash)) == (NAMED, None)


@pytest.mark.parametrize("make_core", [own_core, gdb_core])
@pytest.mark.parametrize("build_id", ["none", "late"])
def test_a_rebuild_that_starts_alike(host, build_id, make_core, tmp_path):
    flag = NO_BUILD_ID if build_id == "none" else late_build_id(tmp_path)
    library = plugin(tmp_path / "libplugin.so", "original", flag)
    original = library.read_bytes()
    core = make_core([host, library], tmp_path / "core")
    assert functions(analysed(core)) == NAMED

    assert plugin(library, "impostor", flag).read_bytes()[:4096] == original[:4096]
    crash = analysed(core, env={"CRASHTRIAGE_HOME": str(tmp_path / "second")})
    assert functions(crash) == [None, "main"]
    assert problem(crash) in ("replaced", "unverified") and "libplugin.so" in crash["notes"][0]

    (tmp_path / "root" / tmp_path.relative_to("/")).mkdir(parents=True)
    (tmp_path / "root" / library.relative_to("/")).write_bytes(original)
    assert functions(analysed("--sysroot", tmp_path / "root", core)) == NAMED


def test_our_own_core_needs_no_dates(host, tmp_path):
    library = plugin(tmp_path / "libplugin.so", "original", NO_BUILD_ID)
    core = own_core([host, library], tmp_path / "core")
    plugin(library, "original", NO_BUILD_ID)
    assert functions(analysed(core)) == NAMED
    plugin(library, "impostor", NO_BUILD_ID)
    os.utime(core)
    assert problem(analysed(core, env={"CRASHTRIAGE_HOME": str(tmp_path / "second")})) == "replaced"


def test_a_library_that_is_replaced_while_the_program_runs(host, tmp_path):
    library = plugin(tmp_path / "libplugin.so", "original", NO_BUILD_ID)
    crash = caught(host, library, plugin(tmp_path / "new.so", "impostor", NO_BUILD_ID))
    assert functions(crash) in (NAMED, [None, "main"])  # only a privileged reader gets at the deleted file


def test_exe_vouches_for_a_program_whose_header_the_core_lacks(faults, tmp_path):
    program = shutil.copy(faults, tmp_path / "program")
    without_headers = f"echo 3 > /proc/self/coredump_filter; exec {program} write_null"
    core = gdb_core(["/bin/sh", "-c", without_headers], tmp_path / "core")
    assert functions(analysed(core))[0] is None
    assert functions(analysed("--exe", program, core))[0] == "write_null"


def objcopy(*arguments):
    subprocess.run(["objcopy", *arguments], check=True)


@pytest.mark.parametrize("flags", [(), (NO_BUILD_ID,)], ids=["by build id", "by checksum"])
def test_a_debug_link(host, flags, tmp_path):
    (tmp_path / ".debug").mkdir()
    library, debug = plugin(tmp_path / "libplugin.so", "original", "-g", *flags), tmp_path / ".debug/plugin.debug"
    objcopy("--only-keep-debug", library, debug)
    objcopy("--strip-all", f"--add-gnu-debuglink={debug}", library)
    crash = caught(host, library)
    assert (functions(crash), crash["frames"][0]["line"]) == (NAMED, 1)

    objcopy("--only-keep-debug", plugin(tmp_path / "other.so", "impostor", "-g", *flags), debug)
    assert functions(caught(host, library)) == [None, "entry", "main"]


def test_mini_debug_info(host, tmp_path):
    library, mini = plugin(tmp_path / "libplugin.so", "original"), tmp_path / "mini"
    objcopy("--only-keep-debug", "--strip-symbol=entry", library, mini)
    (tmp_path / "mini.xz").write_bytes(lzma.compress(mini.read_bytes()))
    objcopy("--strip-all", f"--add-section=.gnu_debugdata={mini}.xz", library)
    assert functions(caught(host, library)) == NAMED

    (tmp_path / "mini.xz").write_bytes(b"damaged")
    objcopy(f"--update-section=.gnu_debugdata={mini}.xz", library)
    assert functions(caught(host, library)) == [None, "entry", "main"]
