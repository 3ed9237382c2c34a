import html
import json
import random
import textwrap

import pytest

from benchmarks.accuracy import PASTES, first_crash, scored_labels, wrong_fields
from crashtriage.signature.verdict import triage
from tests.support import FIXTURES, crashtriage, read

LABELS = scored_labels()
each_paste = pytest.mark.parametrize("label", LABELS, ids=[label["file"][:4] for label in LABELS])


def prefixed(prefix):
    return lambda text: "".join(
        prefix.format(index) + line for index, line in enumerate(text.splitlines(keepends=True))
    )


DISGUISES = {
    "crlf and bom": lambda text: "\ufeff" + text.replace("\r", "").replace("\n", "\r\n"),
    "colours": lambda text: "".join(f"\x1b[1;31m{line}\x1b[0m\n" for line in text.splitlines()),
    "quoted": prefixed("> "),
    "fenced": lambda text: f"<details><summary>log</summary>\n\n```shell\n{text}\n```\n</details>",
    "actions": prefixed("2027-01-02T10:00:00.{:07}Z "),
    "rank": prefixed("[rank3]: "),
    "compose": prefixed("builder-1  | "),
    "srun": prefixed("0: "),
    "indented": prefixed("    "),
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "html": lambda text: html.escape(text, quote=False),
    "docker": lambda text: "".join(
        json.dumps({"log": f"{line}\n", "stream": "stderr"}) + "\n" for line in text.splitlines()
    ),
    "twice": lambda text: f"{text}\n{text}",
}


def essence(text):
    crash = read(text)[0]
    verdict = triage(crash)
    return crash.kind, crash.signal, [frame.function for frame in crash.frames], verdict.signature.id, verdict.component


@each_paste
def test_labelled_fields(label):
    assert wrong_fields(label, first_crash(PASTES / label["file"])) == []


@each_paste
def test_disguises_change_nothing(label):
    text = (PASTES / label["file"]).read_text()
    assert [name for name, disguise in DISGUISES.items() if essence(disguise(text)) != essence(text)] == []


@pytest.mark.parametrize("name", ["001-gdb", "001a", "019-gdb", "017-gdb", "031-c10", "072-log", "055a"])
@pytest.mark.parametrize("width", [80, 120])
def test_lines_cut_at_the_terminals_width(name, width):
    text = next(PASTES.glob(f"{name}*")).read_text()
    cut = "".join(
        f"{line[start : start + width]}\n" for line in text.splitlines() for start in range(0, len(line) or 1, width)
    )
    assert essence(cut) == essence(text)


@pytest.mark.parametrize("name", ["001-gdb", "004-gdb", "019-gdb", "031-c10", "072-log"])
def test_lines_wrapped_at_words(name):
    text = next(PASTES.glob(f"{name}*")).read_text()
    wrapped = "\n".join(
        textwrap.fill(line, 72, break_long_words=False, break_on_hyphens=False) for line in text.splitlines()
    )
    assert essence(wrapped)[3:] == essence(text)[3:]


def test_one_crash_printed_twice_is_one():
    for name in ("049", "043", "001a", "060a", "072-"):
        text = next(PASTES.glob(f"{name}*")).read_text()
        assert len(read(text)) == len(read(f"{text}\n{text}")) == 1


def test_different_crashes_in_one_text_stay_apart():
    texts = [next(PASTES.glob(f"{name}*")).read_text() for name in ("001a", "004-", "053", "072-", "070", "019-")]
    assert [triage(crash).signature.id for crash in read("\n".join(texts))] == [essence(text)[3] for text in texts]


def test_interleaved_ranks():
    first, second = (next(PASTES.glob(f"{name}*")).read_text().splitlines()[:6] for name in ("031-", "036"))
    text = "".join(f"[rank0]: {one}\n[rank1]: {other}\n" for one, other in zip(first, [*second, "", ""], strict=True))
    assert [(crash.process.rank, len(crash.frames)) for crash in read(text)] == [(0, 4), (1, 3)]


def test_segment_dump():
    dump = (PASTES / LABELS[0]["file"]).read_text() + (
        "  in_types_ = std::vector of length 0, capacity 0, inputs_ = std::vector of length 0, capacity 0, "
        "outputs_ = std::vector of\n"
        "  length 12, capacity 16 = {0x1}, nodes_ = std::vector of length 44, capacity 44 = {0x2}}\n"
    )
    segment = read(dump)[0].segment
    assert (segment.id, segment.target, segment.counts()) == (182, "TensorRT", "44 nodes, 0 inputs, 12 outputs")


@pytest.mark.parametrize(
    "text", ["It segfaults on my model, please help.\n", "#1 try again (twice)\n#2 give up\n", "abort\nkilled\n"]
)
def test_no_evidence(text):
    result = crashtriage("analyze", "-", input=text)
    assert (result.stdout, result.returncode) == ("", 0)
    assert "nothing found" in result.stderr and "crashtriage run" in result.stderr


@pytest.mark.parametrize("seed", range(4))
def test_mangled_text_never_breaks_a_parser(seed):
    chooser = random.Random(seed)
    lines = [
        line
        for path in sorted([*PASTES.glob("*.txt"), *(FIXTURES / "logs").iterdir()])
        for line in path.read_text().splitlines()[:40]
    ]
    found = 0
    for _ in range(300):
        start = chooser.randrange(len(lines))
        sample = [chooser.choice(lines) if chooser.random() < 0.2 else line for line in lines[start : start + 25]]
        for _ in range(8):
            index, cut = chooser.randrange(len(sample)), chooser.randrange(80)
            sample[index] = (
                sample[index][:cut]
                + chooser.choice(["", "(", ")", "<", "9" * 30, "\n", " in ", "é", "0x"])
                + sample[index][cut + chooser.randrange(9) :]
            )
        found += len([triage(crash) for crash in read("\n".join(sample))])
    assert found > 100


def test_crashes_that_share_their_callers_stay_apart():
    def trace(*top):
        names = [*top, "run", "build", "compile", "main"]
        return "".join(
            f"#{level}  0x00007f00000{sum(name.encode()):05x} in {name} () from /a.so\n"
            for level, name in enumerate(names)
        )

    assert len(read(trace("fuse") + trace("copy", "fold"))) == 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("RuntimeError: [Error thrown at core/conversion/conversion.cpp:110] no input\n", ("exception", None, 0, 0)),
        ('  File "a.py", line 3, in build\n    go()\nValueError: no\n', ("exception", None, 0, 1)),
        (
            "KeyError   Traceback (most recent call last)\nCell In[3], line 5\n----> 5 f()\n"
            "File ~/m.py:9, in f()\n\nKeyError: 'k'\n",
            ("exception", None, 0, 2),
        ),
        (
            "Fatal Python error: Aborted\n\nCurrent thread's C stack trace (most recent call first):\n"
            '  Binary file "/lib/libc.so.6", at +0x3c050 [0x7f0000003050]\n'
            '  Binary file "/a.so", at fuse+0x12 [0x7f0000001012]\n',
            ("crash", "SIGABRT", 2, 0),
        ),
        (
            "RuntimeError: DataLoader worker (pid 7) is killed by signal: Segmentation fault.\n",
            ("crash", "SIGSEGV", 0, 0),
        ),
        ("srun: error: node1: task 3: Bus error (core dumped)\n", ("crash", "SIGBUS", 0, 0)),
        ("[ 12.5] Out of memory: Killed process 42 (trtexec) total-vm:1kB\n", ("killed", "SIGKILL", 0, 0)),
    ],
)
def test_short_forms(text, expected):
    (crash,) = read(text)
    assert (crash.kind, crash.signal, len(crash.frames), len(crash.python_frames)) == expected
