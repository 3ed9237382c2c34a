"""The errors that TensorRT logs, under whichever prefix the program's logger gives them."""

from crashtriage.model.crash import Assertion, Crash, Thrown
from crashtriage.model.enums import Kind
from crashtriage.text.markers import Level, is_consequence, log_level
from crashtriage.text.patterns import first_match, lazy
from crashtriage.text.traces.failures import assertion_in
from crashtriage.text.traces.passage import LONGEST_MESSAGE, Parser, Passage

ERROR_TYPE = "TensorRT error"
# Error Code 4: Internal Error (...). Other programs have error codes too, so the category must be one of TensorRT's.
CODED = lazy(
    r"Error Code:? \d{1,2}: (?:Internal Error|API Usage Error|Serialization|Miscellaneous|Cu[A-Za-z]+(?: \w+)?|Myelin"
    r"|Cask|OutOfMemory|Out ?[Oo]f ?[Mm]emory|Runtime|Assertion|Invalid \w+|[A-Za-z]+ Error|[A-Z]{4,}) ?\(?"
)
_SITES = (
    # [optimizer.cpp::computeCosts::2011] Error Code 10: Internal Error (...)
    lazy(
        r"\[(?P<file>[\w./]{1,100})::(?P<function>[\w:~()`' <>-]{1,200}?)::(?P<line>\d{1,9})\] "
        r"(?:Error Code \d+: )?(?P<expression>.*)"
    ),
    # ../rtSafe/safeRuntime.cpp (25) - Cuda Error in allocate: 2 (out of memory)
    lazy(r"(?P<file>[\w.]{1,100}) \((?P<line>\d{1,9})\) - \w+ Error in (?P<function>\S{1,200}): (?P<expression>.*)"),
    # Error Code 2: Internal Error (Assertion n > 0 failed. In checkVolume at /_src/shapeContext.cpp:2923)
    lazy(r"Error Code \d+: (?P<expression>.*) In (?P<function>\S{1,200}) at (?P<file>\S{1,400}):(?P<line>\d{1,9})\)$"),
)
_ASSERTED = lazy(r"\(Assertion (.{0,1000}?) failed\.")
_STYLES = (
    r"\[(?:TRT|TensorRT)\] ?(?:\[[EF]\]|(?:INTERNAL_)?ERROR:?)",  # Python's logger
    r"\[[EF]\] ?(?:\[TRT\]|Error\[\d+\]:)",  # the samples' logger
    r"ERROR:? ?\[(?:TRT|TensorRT)\]:?",  # DeepStream
    r"ERROR[: -]{1,3}(?:\[(?:Torch-TensorRT|TRTorch)[^\]]{0,60}\] -|torch_tensorrt \[TensorRT[^\]]{0,60}\]:)",
    r"(?:E \S+trt_logger\.cc:\d+\] DefaultLogger|tensorrt_execution_provider\.h:\d+ log\] \[[^\]]{0,30}ERROR\])",
)
_OWN_PREFIX = lazy(rf"(?:{'|'.join(_STYLES)}) *(?:\d+: )?")
# Any program may log in these styles, so the message must be in TensorRT's words.
_ANY_PREFIX = lazy(
    r"^\s*(?:\[[EF!]\]|\[?ERROR\]:?|(?:INTERNAL_)?ERROR:|\[TRT\]|E\d{4} .{0,40} logging\.cc:\d+\]) *(?:\d+: )?"
)
_VOCABULARY = lazy(
    r"(?i:tensorrt|\bonnx\b|\bcuda (?:failure|error)|optimization profile|dynamic (?:shape|dimension))"
    r"|\bI[A-Z]\w+Layer\b|\b(?:[Ee]ngine (?:set up|creation|could not)|Invalid Engine"
    r"|(?:create|[Dd]eserializ\w+|[Bb]uilding) engine)"
    r"|[Nn]etwork (?:validation|must|has)|Parsing model failed|Error occurred during inference|Inference set up"
)
_ABOUT_A_DOWNLOAD = lazy(r"(?i)https?://(?!docs\.nvidia)|download|requirement|distribution|\bpip\b|\bwheels?\b")
# These are TensorRT's errors under any prefix, or none.
_PHRASES = (
    "Parameter check failed at: ", "CUDA initialization failure with error", "Cuda failure: ", "Cuda failure at ",
    "ould not find any implementation for node", "getPluginCreator could not find plugin",
    "Network has dynamic or shape",
    "Network must have at least one output", "The engine plan file is ", "Version tag does not match",
    "Magic tag does not match", "kernel weights has count", "UffParser: ", "Layer applied to shape tensor",
)  # fmt: skip
_PHRASE = lazy(rf"[A-Za-z]{{0,2}}(?:{'|'.join(_PHRASES)})")
# The builder goes on after these, and the parser's dump of a node is no error of its own.
_HARMLESS = lazy(
    r"Skipping tactic|Could not register plugin creator|already (?:registered|exists)|--- (?:Begin|End) node"
    r'|\d: (?:input|output|name|op_type): "|Using an engine plan file across|Cannot register the library'
    r"|Deserialize engine failed because file path"  # DeepStream then builds it
)
_FAILED = lazy(r"&&&& FAILED \S+|\[E\] FAILED \| ")
_UNTAGGED_COMPLAINT = lazy(
    r"\[TRT\] +(?:\d+: )?(?=.{0,1000}(?:must|mismatch|[Ff]ailed|[Cc]annot|not|[Ii]nvalid))(.{1,2000})"
)
_GOES_ON = (" node", ":", ",")
_MOST_MORE_LINES = 3


def message_in(line: str) -> str | None:
    """The error in a line of a log, without its prefix."""
    if _HARMLESS.search(line):
        return None
    prefix = _OWN_PREFIX.search(line)
    is_milder = not prefix and log_level(line) in (Level.WARNING, Level.INFO) and not _ANY_PREFIX.match(line)
    if (coded := CODED.search(line)) and not is_milder:
        return line[coded.start() :]
    if prefix:
        return line[prefix.end() :].removeprefix("[TRT]")
    phrase = _PHRASE.search(line)
    if phrase and phrase[0].startswith("CUDA initialization failure"):  # some releases log it as a mere warning
        return line[phrase.start() :]
    if is_milder:
        return None
    prefix = _ANY_PREFIX.match(line)
    if prefix and (phrase or _SITES[1].search(line) or _is_in_its_words(line, prefix[0])):
        return line[prefix.end() :]
    start = phrase or _SITES[1].search(line)
    return line[start.start() :] if start else None


def _is_in_its_words(line: str, prefix: str) -> bool:
    return bool("TRT]" not in prefix and _VOCABULARY.search(line, len(prefix)) and not _ABOUT_A_DOWNLOAD.search(line))


def site_in(line: str) -> Assertion | None:
    site = first_match(_SITES, line)
    if site is None or is_consequence(line):
        return None
    found = assertion_in(site, line)
    if asserted := _ASSERTED.search(site["expression"]):
        found.expression = asserted[1]
    return found


def _parse_error(lines: list[str], start: int) -> Passage | None:
    line = lines[start][:LONGEST_MESSAGE]
    message = message_in(line)
    if not message:
        return None
    end = start + 1
    while end < min(len(lines), start + 1 + _MOST_MORE_LINES) and _goes_on(message, lines[end]):
        message += (" " if message.endswith(_GOES_ON) else "\n") + lines[end].strip()[:LONGEST_MESSAGE]
        end += 1
    crash = Crash(Kind.EXCEPTION, exception=Thrown(ERROR_TYPE, message.strip()), assertion=site_in(line))
    return Passage(start, end, crash, is_logged=True)


def _goes_on(message: str, following: str) -> bool:
    if not following.strip() or log_level(following) or following.startswith(("Traceback", "[", "ERROR", "In node ")):
        return False
    return message.endswith(_GOES_ON) or message.count("(") > message.count(")") or message.startswith("Assertion")


def _parse_untagged(lines: list[str], start: int) -> Passage | None:
    """jetson-inference prints no severity, so only its own failure shows that the line before was an error."""
    complaint = _UNTAGGED_COMPLAINT.match(lines[start - 1]) if start else None
    if complaint is None or not lines[start].startswith("[TRT]") or message_in(lines[start - 1]):
        return None
    return Passage(
        start - 1, start + 1, Crash(Kind.EXCEPTION, exception=Thrown(ERROR_TYPE, complaint[1])), is_logged=True
    )


def _parse_failed(lines: list[str], start: int) -> Passage | None:
    match = _FAILED.search(lines[start])
    if match is None:
        return None
    return Passage(
        start, start + 1, Crash(Kind.EXCEPTION, exception=Thrown(ERROR_TYPE, match[0].strip(" |"))), epilogue=True
    )


_HINTS = ("Error Code", "[E]", "[F]", "[!]", "ERROR", " Error in ", "DefaultLogger", "logging.cc:", *_PHRASES)
PARSERS = (
    Parser(_HINTS, _parse_error),
    Parser(("&&&& FAILED", "[E] FAILED | "), _parse_failed),
    Parser(("failed to build CUDA engine", "failed to create CUDA engine"), _parse_untagged),
)
