"""A night's logs at a glance."""

import random
import re

from markdown_it import MarkdownIt

from tests.support import FIXTURES, case_of, caught, compile_native, crashtriage, json_lines, read

BUGS = ("001-", "003", "004-", "014-", "017-", "031-", "040", "051-", "065", "072-")
THIN = "Segmentation fault (core dumped)\n"
HEALTHY = (FIXTURES / "logs/torchscript-healthy.log").read_text()
ROW = re.compile(
    r"(?m)^ *(\d+)  (new|known|fixed|RETURNED after its fix) +(\w+) +(ct1-\w+|no id) +(.*)\n((?: {7}.*\n)+)"
)


def write_night(folder, name, logs):
    """Each log has lines of its own around one of the failures, and other load addresses."""
    chance = random.Random(name)
    endings = [next(FIXTURES.glob(f"pastes/{bug}*")).read_text() for bug in BUGS] + [THIN, HEALTHY]
    folder.mkdir()
    for number in range(logs):
        steps = "".join(f"{name}: step {step}, loss {chance.random():.3f}\n" for step in range(chance.randrange(1, 40)))
        ending = re.sub("0x(0000)?7f[0-9a-f]{2}", rf"0x\g<1>7f{number % 256:02x}", endings[number % len(endings)])
        (folder / f"job-{number:03}.log").write_text(steps + ending)
    return folder


def test_200_logs_give_a_row_for_each_bug(tmp_path):
    output = crashtriage("analyze", write_night(tmp_path / "logs", "monday", 200)).stdout
    rows = ROW.findall(output)
    assert len(rows) == len(BUGS) + 1
    assert sum(int(row[0]) for row in rows) == 184
    assert "200 read, 184 crashes, 11 distinct; 16 with nothing found" in output
    assert all(re.search(r"In \S+job-\d+\.log, .* and 1\d more", row[5]) for row in rows)
    (thin,) = [row for row in rows if row[3] == "no id"]
    assert "Grouped by title only" in thin[5]

    listed = json_lines("list", "--json")
    assert sum(row["signature"]["id"] is None for row in listed) == int(thin[0])
    assert all(row["sources"] and all("job-" in source for source in row["sources"]) for row in listed)

    digest = MarkdownIt("commonmark").enable("table").render(crashtriage("report", "--all").stdout)
    assert digest.count("<tr>") == len(rows) + 1 and "job-19" in digest


def test_new_known_and_returned(tmp_path):
    def standings(night, logs):
        rows = ROW.findall(crashtriage("analyze", write_night(tmp_path / night, night, logs)).stdout)
        return {row[3]: row[1] for row in rows}

    pastes = [next(FIXTURES.glob(f"pastes/{bug}*")) for bug in (BUGS[1], BUGS[3])]
    second, fourth = (case_of(read(path.read_bytes())[0]).verdict.signature.id for path in pastes)
    assert standings("monday", 2)[second] == "new"
    tuesday = standings("tuesday", 4)
    assert (tuesday[second], tuesday[fourth]) == ("known", "new")
    crashtriage("mark", fourth, "--fixed")
    assert standings("wednesday", 4)[fourth] == "RETURNED after its fix"
    assert "0 in all" in crashtriage("report", "--all", "--since", "2999-01-01").stdout


def test_a_file_name_stays_text_and_hides_its_user(tmp_path):
    folder = tmp_path / "users/mallory"
    folder.mkdir(parents=True)
    (folder / "a|`@b`.log").write_text(THIN)
    crashtriage("analyze", folder)
    digest = crashtriage("report", "--all").stdout
    assert "mallory" not in digest
    assert "a/'@b'.log</code>" in MarkdownIt("commonmark").enable("table").render(digest)


STRIPPED_LIBRARY = """
static int inner(int *p) { PADDING; return *p; }
static int outer(int *p) { PADDING; return inner(p); }
static int other(int *p) { return *p; }
static int build(int which) { return which ? other(0) : outer(0); }
int (*entry)(int) = build;
"""


def stripped_compiler(folder, padding):
    folder.mkdir()
    (folder / "library.c").write_text(STRIPPED_LIBRARY.replace("PADDING", padding))
    (folder / "main.c").write_text("extern int (*entry)(int); int main(int count) { return entry(count > 1); }")
    library = compile_native(folder / "library.c", folder / "libnvinfer.so", "-shared", "-fPIC", "-s")
    return compile_native(folder / "main.c", folder / "compile", library)


def test_two_builds_of_a_stripped_library(tmp_path, faults):
    old = stripped_compiler(tmp_path / "old", "")
    new = stripped_compiler(tmp_path / "new", '__asm__(".rept 40; nop; .endr")')

    first = caught(old)["signature"]["id"]
    assert crashtriage("check", first, "--", new).returncode == 125
    assert crashtriage("check", "--loose", first, "--", new).returncode == 1
    assert crashtriage("check", "--loose", first, "--", faults, "write_null").returncode == 125
    assert crashtriage("check", "--loose", "ct1-000000000000", "--", new).returncode == 128

    caught(old, "another bug")
    assert "Related to" not in crashtriage("report", "--all").stdout
    caught(new)
    assert crashtriage("report", "--all").stdout.count("Related to") == 1
