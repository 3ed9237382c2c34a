"""What pasting does to a trace: frame numbers become links, and lines run together."""

from crashtriage.text.patterns import lazy

_MARKDOWN_LINK = lazy(r"\[([^\s\[\]]{1,300})\]\(https?://[^\s()]{1,300}\)")
_FRAME_AS_URL = lazy(
    r"https?://[\w.-]{1,100}/[\w.-]{1,100}/[\w.-]{1,100}/(?:issues|pull)/(\d{1,4})(?=:? +(?:0x|<|[\w:]+[ (<:]))"
)
# Where a line begins, in a trace that was pasted as one line or glued to a sentence.
_GLUED = lazy(
    r"(?<=[^\s*|>\]:]) +(?=#\d{1,3} +0x[0-9a-f]{8,16} in |frame #\d{1,3}: )"
    r"|(?<=[a-z][:.]) +(?=#0 +(?:0x[0-9a-f]{8,16} in |\w+ \()|Traceback \(most recent call last\): +File )"
    r"|(?<=[^\s>|:\]]) +(?=\[\d\d/\d\d/\d{4}-\d\d:\d\d:\d\d\] \[)"
)
_ONE_LINE_TRACEBACK = "Traceback (most recent call last): File "
_TRACEBACK_PARTS = lazy(r' (?=File "[^"]{1,400}", line \d+, in |(?:\w{1,60}\.){0,8}\w{1,60}(?:Error|Exception): )')
_ESCAPED_TRACE = lazy(r'\\n *(?:File \\?"|frame #\d|#\d+ +0x|\d+ +0x)')
_QUOTED_ERROR = lazy(r"`+((?:\w{1,60}\.){0,8}\w{1,60}(?:Error|Exception): [^`]{1,2000})`+")  # inside a sentence
# I get the following: RuntimeError: ...
_INTRODUCED = lazy(
    r"^((?=[\w ,.']{0,200}?(?:\bI |following|[Ee]rror (?:log|message|is)))[A-Z][\w ,.']{5,200}:) +"
    r"(?=(?:\w{1,60}\.){0,8}\w{1,60}Error: |={9} )"
)
_SHORTEST_GLUED = 40


def without_links(text: str) -> str:
    if "](http" in text:
        text = _MARKDOWN_LINK.sub(r"\1", text)
    if "/issues/" in text or "/pull/" in text:
        text = _FRAME_AS_URL.sub(r"#\1", text)
    return text


def with_line_breaks(text: str) -> str:
    return "\n".join(line if len(line) < _SHORTEST_GLUED else _broken(line) for line in text.split("\n"))


def _broken(line: str) -> str:
    if "\\n" in line and _ESCAPED_TRACE.search(line):  # a trace inside a JSON string or a repr
        return line.replace("\\n", "\n").replace('\\"', '"').replace("\\'", "'")
    if _ONE_LINE_TRACEBACK in line:
        line = _TRACEBACK_PARTS.sub("\n", line)
    if line.find("`") > 0 and "Error: " not in line.partition("`")[0]:
        line = _QUOTED_ERROR.sub(r"\n\1\n", line)
    if "Error: " in line or "=========" in line:
        line = _INTRODUCED.sub(r"\1\n", line)
    if line.find("#", 12) > 0 or line.find("] [", 40) > 0:
        line = _GLUED.sub("\n", line)
    return line
