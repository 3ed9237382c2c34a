"""What a crash is signed by when it has no meaningful native frame."""

import ntpath
import re
from collections.abc import Callable

from crashtriage.model.crash import Crash, PythonFrame
from crashtriage.model.enums import Kind
from crashtriage.model.workers import employers_of
from crashtriage.rules.runtime import COMPONENT_RULES, GENERATED_FILES, VAGUE_ERRORS, any_of, is_one_of
from crashtriage.signature.evidence import ASSERTION, ERROR, LAYERS, PYTHON_FRAMES, STEP, Evidence
from crashtriage.signature.names import normalise

# What differs between two runs into one bug: {ForeignNode[a...b]}, 'name', "name", [2, 3], a/path, 0x7f00, conv1.
_PARTICULARS = re.compile(
    r"\{ForeignNode\[.*|'[^']{0,300}'|\"[^\"]{0,300}\"|\[[-\d, ]*\]|\S*[/\\]\S+|\b0x[0-9a-f]+|\w*\d[\w.]*"
)
# Where a library's own path begins: after /site-packages/ or /lib/python3.14t/, or at torch/_ops.py in a checkout.
_INSTALLED = re.compile(
    r"[/\\](?:site|dist)-packages[/\\]|[/\\]lib(?:64)?[/\\]python[\d.]+t?[/\\]|^<frozen"
    r"|/(?=(?:torch|torch_tensorrt)/(?:\w+/)*_\w*\.py)"
)
_FOLDERS = re.compile(r"(?<![^\s(\[])[^\s(\[]*[/\\](?=[\w.+-]+\.(?:cc|cpp|h|hpp|cu|so)\b)")
_SPACES_AND_VALUES = re.compile(r"\s+|\([^()]* vs\. .*")  # glog ends a failed check with "(3 vs. 4)"
_CALL_PLUMBING = ("_call_impl", "_wrapped_call_impl", "<listcomp>", "<dictcomp>", "<setcomp>", "import_module")
_MISSING_NAME = re.compile(r"(?:undefined symbol:|No module named|has no attribute) (\S+)")
_PYTHON_DEPTH, _FEWEST_WORDS = 3, 2
_VAGUE_STEPS = [rule.name for rule in COMPONENT_RULES if not rule.signs_by_step]


def generalised(message: str) -> str:
    """Without the names, numbers and paths that differ between two runs into one bug."""
    return " ".join(_PARTICULARS.sub("_", message.partition("\n")[0][:500]).split())


def failure_text(crash: Crash) -> str:
    thrown = f"{crash.exception.type} {crash.exception.message}" if crash.exception else ""
    return f"{thrown} {crash.assertion.text if crash.assertion else ''}"


def headline(message: str) -> str:
    """Its first line, without the folders that would fill a title."""
    return _FOLDERS.sub("", message.partition("\n")[0][:500])


def is_thrown(crash: Crash) -> bool:
    """False if a fault struck after the error, which may then have nothing to do with it."""
    return crash.kind != Kind.CRASH or crash.signal in (None, "SIGABRT")


def is_vague(crash: Crash) -> bool:
    """True of an error that only says that something else failed, as unrelated bugs all do."""
    thrown = crash.exception
    if crash.assertion and (crash.kind == Kind.CRASH or thrown is None):
        error = crash.assertion.text
    elif thrown and is_thrown(crash):
        error = f"{thrown.type}: {thrown.message or ''}"
    else:
        return False
    return any_of(VAGUE_ERRORS).search(error.partition("\n")[0][:500]) is not None


def is_installed(frame: PythonFrame) -> bool:
    return _INSTALLED.search(frame.file) is not None


def user_frame(crash: Crash) -> PythonFrame | None:
    """Where the user's own code called in. On a native worker thread, that is on the thread that it works for."""
    frames = crash.python_frames
    if not frames:
        threads = [*employers_of(crash.frames, crash.other_threads), *crash.other_threads]
        frames = next((thread.python_frames for thread in threads if thread.python_frames), [])
    return next((frame for frame in frames if not is_installed(frame) and not _is_generated(frame)), None)


def _is_generated(frame: PythonFrame) -> bool:
    return is_one_of(GENERATED_FILES, frame.file)


def assertion_evidence(crash: Crash) -> Evidence | None:
    failed = crash.assertion
    if failed is None:
        return None
    file = ntpath.basename(failed.file or "")
    function = normalise(failed.function or "").base.partition("::__lambda")[0]
    expression = failed.expression or ""
    title = headline(expression) or "assertion"
    if "Error (" in expression or " is false" in expression:
        expression = generalised(expression)
    tokens = [file, function, _SPACES_AND_VALUES.sub("", expression)]
    return Evidence(ASSERTION, tokens, f"{title} in {file}" if file else title)


def _exception(crash: Crash) -> Evidence | None:
    thrown = crash.exception
    if thrown is None or not thrown.message or thrown.message in (thrown.type, "std::exception"):
        return None
    if not is_thrown(crash):
        return None
    node = crash.node
    place = [node.kind] if node and not node.suspected else [_python_token(frame) for frame in crash.python_frames[:1]]
    wording = generalised(thrown.message)
    if not place and (missing := _MISSING_NAME.search(thrown.message)):
        place = [missing[1]]
    if not place and len(wording.replace("_ ", "").split()) < _FEWEST_WORDS:
        return None  # any bug may end in "map::at"
    return Evidence(ERROR, [wording, thrown.type or "", *place], headline(thrown.message))


def _layers(crash: Crash) -> Evidence | None:
    activity = crash.activity
    sides = [sorted({layer.op for layer in group if layer.op}) for group in activity.layer_groups]
    if not activity.step or not any(sides) or crash.kind == Kind.EXCEPTION:
        return None
    spelled = ["+".join(side) or "?" for side in sides]
    return Evidence(LAYERS, [activity.step, *spelled], f"{activity.step} ({' with '.join(spelled)})")


def _python_token(frame: PythonFrame) -> str:
    # A library's lines move with its releases; the user's tell two faults in one function apart.
    if is_installed(frame):
        return f"{_INSTALLED.split(frame.file)[-1]}:{frame.function}".replace("\\", "/")
    return f"{ntpath.basename(frame.file)}:{frame.function}:{frame.line}"


def _python(crash: Crash) -> Evidence | None:
    frames = [
        frame
        for frame in crash.python_frames
        if frame.function not in _CALL_PLUMBING and not frame.file.startswith("<frozen")
    ][:_PYTHON_DEPTH]
    if not frames:
        return None
    users = next((index for index, frame in enumerate(frames) if not is_installed(frame)), len(frames))
    tokens = list(dict.fromkeys(_python_token(frame) for frame in frames[: users + 1]))
    if frames[0].file in ("<string>", "<stdin>"):
        # Every `python -c` program has this one frame.
        arguments = crash.process.arguments
        if "-c" not in arguments:
            return None
        tokens += arguments[arguments.index("-c") + 1 :][:1]
    detail = crash.signal or (crash.exception and crash.exception.type) or ""
    return Evidence(PYTHON_FRAMES, [*tokens, detail], f"{frames[0].function} ({ntpath.basename(frames[0].file)})")


def _step(crash: Crash) -> Evidence | None:
    activity = crash.activity
    if not activity.step or activity.layer_groups or activity.component in _VAGUE_STEPS or crash.kind == Kind.EXCEPTION:
        return None
    return Evidence(STEP, [activity.step], f"{activity.phase}, {activity.step}")


_IN_ORDER: tuple[Callable[[Crash], Evidence | None], ...] = (assertion_evidence, _exception, _layers, _python, _step)


def all_evidence(crash: Crash) -> list[Evidence]:
    """The most telling first."""
    if is_vague(crash):
        return []
    return [found for source in _IN_ORDER if (found := source(crash))]
