import dataclasses
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from crashtriage.model.crash import (
    Activity,
    Assertion,
    Crash,
    Environment,
    Frame,
    Layer,
    Node,
    Process,
    PythonFrame,
    Segment,
    Thread,
    Thrown,
)
from crashtriage.report.markdown import LONGEST_BODY, TEMPLATES, issue_text
from tests.support import FIXTURES, case_of, crashtriage

PASTES = FIXTURES / "pastes"


def crash_saying(text, repeat=1):
    frames = [Frame(f"f{index}::{text}", text, index) for index in range(repeat)]
    return Crash(
        "crash",
        id="0" * 16,
        signal="SIGSEGV",
        command=[text] * repeat,
        process=Process(1, text),
        frames=frames,
        python_frames=[PythonFrame(text, 1, text)] * repeat,
        other_threads=[Thread(index, text, frames[index:]) for index in range(min(repeat, 40))],
        assertion=Assertion(text, text, text),
        exception=Thrown(text, f"{text}\n" * repeat),
        node=Node(text, f"%x = {text}(%y)", text, text, [text] * repeat, neighbours=[f"%y = a::{text}"]),
        segment=Segment(1, "Torch", ir=f"{text}\n" * repeat),
        activity=Activity("graph passes", text, "tensorrt-fusion", text, [[Layer(text, text)] * repeat] * 2),
        earlier_errors=[text] * repeat,
        settings={"name": text},
        log_tail=[text] * repeat,
        environment=Environment(
            {"torch": text, "tensorrt": "10.0"}, text, text, mismatches=[text] * repeat, injected={"A": text}
        ),
        notes=[text] * repeat,
    )


def rendered(crash, template=None):
    return issue_text(case_of(crash), template)


HOSTILE = st.lists(
    st.sampled_from(
        [
            "```",
            "`",
            "\n",
            "~~~",
            " @MARK ",
            "<img src=MARK>",
            "[MARK](x)",
            "\x1b]0;",
            "</details>",
            '"]',
            "#1",
            "|",
            "\\",
            "\r",
        ]
    ),
    min_size=1,
)


@settings(max_examples=40)
@given(HOSTILE.map(lambda parts: "MARK".join(parts) + "MARK"), st.sampled_from(TEMPLATES))
def test_text_stays_text(text, template):
    report = rendered(crash_saying(text), template)
    assert not re.search("[\x1b\r]", report)
    for block in MarkdownIt("commonmark").enable("table").parse(report):
        for token in block.children or [block]:
            if token.type == "fence" and token.info == "mermaid":
                assert re.fullmatch(r'(?:[^"<`]|"[\w ./:,=+?-]*")*', token.content)
            elif token.type not in ("fence", "code_inline"):
                assert "MARK" not in token.content


@pytest.mark.parametrize("template", TEMPLATES)
def test_the_body_fits_and_says_what_it_left_out(template):
    report = rendered(crash_saying("é long name " * 200, repeat=300), template)
    assert len(report.encode()) <= LONGEST_BODY
    assert "Left out to fit" in report and "Next steps" in report


def test_a_bare_record_renders():
    assert all(
        "please fill in" in rendered(dataclasses.replace(Crash("crash"), kind=kind))
        for kind in ("hang", "killed", "exception", "incomplete")
    )


@pytest.mark.parametrize(
    ("paste", "expected"),
    [
        ("001-", ["🐛 [Bug]", "pytorch/TensorRT, because", "An earlier error is hidden", "crashtriage run --"]),
        (
            "072-",
            [
                "NVIDIA/TensorRT, because",
                "```mermaid",
                "`/b/Add` and `/b/Sigmoid` with `/a/Add`",
                "(TensorRT `10.0.1`)",
            ],
        ),
        ("073", ["crashtriage reduce ./model.onnx --output small.onnx -- trtexec '--onnx={}'", "Only a possibility"]),
        ("074-", ["only ends a list", "min_block_size=1"]),
        ("017a", ["Describe the bug", "pytorch/pytorch/issues?q=is%3Aissue+ct1-"]),
        ("040", ["No tracker was chosen"]),
    ],
)
def test_the_template_follows_the_evidence(paste, expected):
    crashtriage("analyze", next(PASTES.glob(f"{paste}*")))
    report = crashtriage("report").stdout
    assert [text for text in expected if text not in report] == []
    assert "[x]" not in report


def test_own_template(tmp_path):
    crashtriage("analyze", PASTES / "072-log-pointwise-fusion.txt")
    (tmp_path / "own.j2").write_text(
        '{% import "parts.md.j2" as parts with context %}{{ crash.signal }}{{ parts.files() }}'
    )
    (tmp_path / "bad.j2").write_text("{{ nothing.here }}")
    assert crashtriage("report", "--template", tmp_path / "own.j2").stdout.startswith("SIGSEGV- A link")
    for name, message in ((tmp_path / "bad.j2", "failed"), ("jira", "no template")):
        result = crashtriage("report", "--template", name)
        assert (result.returncode, message in result.stderr) == (2, True)


def test_every_paste_fits_one_screen_and_the_digest():
    views = [
        crashtriage("analyze", *batch, env={"COLUMNS": "80"}).stdout
        for batch in zip(*[iter(sorted(PASTES.glob("0*")))] * 5, strict=False)
    ]
    for view in "\n\n".join(views).split("\n\n"):
        assert max(map(len, view.splitlines() or [""])) <= 80
        assert len(view.splitlines()) <= 24 and "\x1b" not in view
    assert re.search(
        r"\| 3 \| `SIGSEGV in torch::jit::InterpreterStateImpl::callstack` \| `torch-jit`",
        crashtriage("report", "--all").stdout,
    )
    assert max(map(len, crashtriage("show", env={"COLUMNS": "30"}).stdout.splitlines())) <= 30
