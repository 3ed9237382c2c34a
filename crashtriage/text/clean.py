"""Undo what terminals, log collectors, editors and issue trackers do to text, once, before any parser sees it."""

import html
import json
import re
from collections import Counter
from itertools import groupby

from crashtriage.text.hooks import hooks
from crashtriage.text.pasted import with_line_breaks, without_links
from crashtriage.text.patterns import lazy
from crashtriage.text.sift import LONGEST_LINE

_ESCAPES = lazy(
    r"\x1b\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)|\x1b\(B|(?:\x1b|\^\[|␛|\ufffd|\\(?:x1b|033|u001b|e))\[[0-9;?]{0,40}[A-Za-z]"
)
_ESCAPE_MARKS = ("\x1b", "^[", "␛", "\ufffd", "\\x1b[", "\\033[", "\\u001b[", "\\e[")
_BARE_COLOUR = lazy(r"\[(?:\d{1,2}(?:;\d{1,3}){0,4})m")
_LOOKALIKES = {
    "\xa0": " ",
    "\u2018": "'",
    "\u2019": "'",
    "\u201c": '"',
    "\u201d": '"',
    "\u2026": "...",
    "\u200b": "",
    "\ufeff": "",
}
_PAGER = lazy(r"-{2,3}Type <\w+> [^\n]{0,80}?(?:paging|quit)-{2,3}(?:[cq]$)?", re.MULTILINE)
_TAGS = lazy(r"</?(?:details|summary|pre|code|p|blockquote)>|<br ?/?>")
_MARKDOWN_ESCAPE = lazy(r"\b[A-Z]:\\\S+|\\([_*#<>\[\]`~])")  # but not in a Windows path
_AUTOLINK = lazy(r"^(\s*(?:frame )?)(?:[\w.-]{1,100}/[\w.-]{1,100}(?=#\d)|[\w.-]{1,100}(?=#\d+(?:: | +0x)))")
_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_PREFIX = lazy(
    rf"""(?:\ {{0,16}}(?=\[|\d{{4}}-|\())?(?:
      \[?\d{{4}}[-/]\d\d[-/]\d\d[T\ _]{_TIME}(?:Z|\ ?[+-]\d\d:?\d\d|\ UTC)?\]?:?
        (?:\ std(?:out|err)\ [FP])?(?:\ -|\ \|)?(?:[ \t]|$)
    | \[(?:\d\d/\d\d/\d{{4}}-)?{_TIME}\](?:\ |$) | {_TIME}\ | \[\ *\d+\.\d+\]\ #
    | \[\w{{3}}\ \w{{3}}\ +\d+\ {_TIME}\ \d{{4}}\]\ #
    | \w{{3}}\ +\d+\ {_TIME}\ (?:[\w.-]+\ [\w.@-]+(?:\[\d+\])?:(?:\ |$))?  # syslog
    | \[?[IWEF]\d{{4}}\ {_TIME}\ +\d+\ [\w./-]+:\d+\]\ (?=\ *(?:@|\*|PC:))  # glog, around a trace
    | \[[\d-]+\ {_TIME}\ [IWEF]\ \d+\ \d+\]\ [\w.]+:\d+:\ | \#\d+\ \d+\.\d+(?:\ |$)  # Ray, BuildKit
    | ERROR\ \d\d-\d\d\ {_TIME}\ \[?[\w./-]+\.py:\d+\](?:\ |$)  # vLLM
    | E\d{{4}}\ {_TIME}\ +\d+\ [\w./-]+\.py:\d+\](?:\ \[\d+/[\d_]+\])?(?:\ |$)  # torch's loggers
    | (?P<label>
        \[(?:rank|default)\d+\]:\ ? | \[\d+,\d+\]<std\w+>:\ ? | \d{{1,4}}:\ (?!\S*tvm::) # torchrun, mpirun, srun
      | \([\w.:=,\ ]{{0,80}}pid=\d+[^()]{{0,80}}\)(?:\ |$) | \[pod/[\w./-]+\]\ #
      | \[[\w.-]+:\d+\]\ | [A-Za-z][\w.-]*[-_]\d+\ +\|(?:\ |$)            # OpenMPI, Compose
      | \[[a-z]\w*-\d{{1,3}}\]\ # ROS
      )
    )""",
    re.VERBOSE,
)
_QUOTE_MARKS = lazy(r"(?:\s{0,16}>(?![>=]\S)){1,8} ?")
_BOLD_EDGES = lazy(r"^\*\*(?=[^\s*])|(?<=[\w.)\]'\"])(?<!char)(?<!void)\*\*$")
_RANK = lazy(r"\[(?:rank|default|\d+,)(\d+)\]|^(\d+):")
_ANCHOR = lazy(r"#0 +0x[0-9a-f]{6}|frame #0: |Fatal Python error: |Traceback \(most|terminate called |\*\*\* SIG")
_LINE_START = lazy(
    r"(?:> )*\s*(?:#\d+\s|frame #|\d+# |\[[\dA-Z]|File \"|@ |Thread \d|\(gdb\)|No (?:locals|symbol)|[A-Z]+:"
    r"|```|Segmentation|Aborted|Killed"
    r"|[\^~]+$|[\w.]+Error\b|&&&&|/\S+\(|\d+ +0x|==\d+==|\w+ = |\*\*\*)"
)
_MILD_LEVEL = lazy(r"\b(?:[WIV]\d{4}|WARNING|DEBUG)\b")
_NARROWEST_TERMINAL = 40


class Lines(list[str]):
    """Cleaned lines, and the rank that printed each, where a prefix said so."""

    ranks: dict[int, int]


def clean(text: str) -> Lines:
    text = with_line_breaks(without_links(_without_markup(_plain(text))))
    for tidy in hooks("tidy"):
        text = tidy(text)
    raw = [
        line if len(line) <= LONGEST_LINE else line[: LONGEST_LINE - 2000] + line[-2000:] for line in text.split("\n")
    ]
    labelled = _without_prefixes(_unwrapped(raw))
    lines = Lines()
    lines.ranks = {}
    for label, line in _regrouped(labelled):
        if label and (rank := _RANK.search(label)):
            lines.ranks[len(lines)] = int(rank[1] or rank[2])
        lines.append(line)
    lines[:] = _without_unknown_prefix(lines)
    return lines


def _plain(text: str) -> str:
    if '{"log":' in text:
        text = "\n".join(map(_json_log, text.split("\n")))
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")
    if any(mark in text for mark in _ESCAPE_MARKS):
        text = _ESCAPES.sub("", text)
    if "[0m" in text:
        text = _BARE_COLOUR.sub("", text)
    if not text.isascii():
        for lookalike, plain in _LOOKALIKES.items():
            text = text.replace(lookalike, plain)
    return _PAGER.sub("", text) if "--Type <" in text else text


def _without_markup(text: str) -> str:
    if "</" in text or "<br" in text:
        text = _TAGS.sub("\n", text)
    if "&gt;" in text or "&lt;" in text or "&quot;" in text or "&amp;" in text:
        text = html.unescape(text)
    if "\\_" in text or "\\#" in text:
        text = _MARKDOWN_ESCAPE.sub(lambda match: match[1] or match[0], text)
    return text


def _json_log(line: str) -> str:
    """Docker's own log files."""
    try:
        return str(json.loads(line)["log"]).rstrip("\r\n") if line.startswith('{"log":') else line
    except (ValueError, TypeError, RecursionError):
        return line


def _unwrapped(lines: list[str]) -> list[str]:
    """Rejoin lines that a terminal cut at its width: many lines of one length, none longer, each running on."""
    widths = list(map(len, lines))
    for width, count in Counter(widths).most_common(6):
        if count < 2 or width < _NARROWEST_TERMINAL:
            continue
        full = [index for index, length in enumerate(widths[:-1]) if length == width]
        if sum(max(widths[max(index - 2, 0) : index + 3]) > width for index in full) > len(full) // 8:
            continue
        cuts = {index for index in full if _runs_on(lines[index], lines[index + 1])}
        enough = len({lines[index] for index in cuts}) >= (2 if width == max(widths) else 4)
        if not enough or len(cuts) < len(full) // 2:
            continue
        # An editor wraps at words, so its lines also run on short of the width; the parsers rejoin those.
        short = [index for index, length in enumerate(widths[:-1]) if width - 20 < length < width]
        at_words = sum(lines[index + 1][:1] != " " and _runs_on(lines[index], lines[index + 1]) for index in short)
        if len(cuts) > at_words:
            passages = (line if index in cuts else line + "\n" for index, line in enumerate(lines))
            return [line[:LONGEST_LINE] for line in "".join(passages).split("\n")]
    return lines


def _runs_on(line: str, following: str) -> bool:
    starts_alike = following[:6] == line[:6]
    fresh = starts_alike or _LINE_START.match(following) or _PREFIX.match(following)
    return bool(following) and not line.endswith(("   ", "^", "~")) and not fresh


def _unquoted(line: str) -> str:
    line = line.rstrip()
    bare = line.lstrip()
    if not bare or (bare[0] not in "`~\"'*" and bare[-1] not in "`*"):
        return line
    if bare[0] == "*" or bare[-1] == "*":
        return _without_bold(line)
    if bare.startswith("```") or bare == "~~~":
        return bare.strip("`") if " " in bare.strip("` ") else ""
    if bare[0] in "\"'" and bare.removesuffix(",").endswith(bare[0]) and not re.match(r'"[^"]*": ', bare):
        return bare.removesuffix(",")[1:-1].removesuffix("\\n").replace('\\"', '"')
    if bare[0] == "`":
        return bare.strip("`").rstrip()
    return line.rstrip("`").rstrip() if bare.count("`") in (1, 3) else line


def _without_bold(line: str) -> str:
    """Only marks round a whole line, or round several lines. A banner's stars and a pointer's stay."""
    plain = _BOLD_EDGES.sub("", line)
    return line if "**" in plain else plain


def _without_prefixes(lines: list[str]) -> list[tuple[str, str]]:
    """Each line, after the label of the process that printed it."""
    labelled, in_name = [], False
    for line in map(_unquoted, lines):
        label, whole, quoted = "", line, False
        for _ in range(8):
            # A wrapped C++ name may also go on with `>`, but then it follows an unquoted line of that name.
            marks = _QUOTE_MARKS.match(line) if ">" in line[:20] and not in_name else None
            match = marks or _PREFIX.match(line)
            if not match:
                break
            label += "" if marks else match["label"] or ""
            line, quoted = line[match.end() :], quoted or bool(marks)
        if line.find("#", 1, 120) > 0:
            line = _AUTOLINK.sub(r"\1", line)
        in_name = not quoted and ("<" in line or in_name) and ("::" in line or line.endswith(">"))
        labelled.append((label.strip(), line if line is whole else _unquoted(line)))
    return labelled


def _regrouped(labelled: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Ranks print at the same time. Within a run of labelled lines, put each one's together."""
    ordered: list[tuple[str, str]] = []
    for _, run in groupby(labelled, key=lambda pair: bool(pair[0])):
        by_label: dict[str, list[tuple[str, str]]] = {}
        for pair in run:
            by_label.setdefault(pair[0], []).append(pair)
        ordered += [pair for pairs in by_label.values() for pair in pairs]
    return ordered


def _without_unknown_prefix(lines: list[str]) -> list[str]:
    """Whatever stands before the start of a trace, and before the next lines too, is some collector's prefix."""
    text = "\n".join(lines)
    hints = ("#0", "Fatal Python", "Traceback (", "terminate called", "*** SIG")
    start = min((position for hint in hints if (position := text.find(hint)) >= 0), default=-1)
    anchor = _ANCHOR.search(text, max(start - 6, 0), start + 4000) if start >= 0 else None
    if anchor is None:
        return lines
    prefix = text[text.rfind("\n", 0, anchor.start()) + 1 : anchor.start()].rstrip()
    if not re.search(r"[\w|]", prefix) or len(prefix) > 200:
        return lines
    pattern = re.compile(
        " +".join(re.sub(r"\d+", r"\\d{1,20}", re.escape(word)) for word in prefix.split()) + "(?: |$)"
    )
    matches = [pattern.match(line.lstrip()) for line in lines]
    prefixed = [index for index, match in enumerate(matches) if match]
    if len(prefixed) < 3:
        return lines
    if _MILD_LEVEL.search(prefix) and anchor[0].startswith("Traceback") and sum(map(bool, lines[prefixed[-1] :])) > 2:
        return lines  # the program only warned of this error, and went on
    return [line.lstrip()[match.end() :] if match else line for line, match in zip(lines, matches, strict=True)]
