"""Keep a command fit for a shell after parts of it were hidden."""

import re

# A word in quotes, where the apostrophe of "TensorRT's" opens none; or else a mark that stands for hidden text.
_QUOTED_OR_MARK = re.compile(
    r"""(?P<single>(?<!\w)'[^'\n]*')|(?P<double>(?<!\w)"[^"\n]*")"""
    r"|(?P<home>(?<=[=:,])~(?![\w~]))|<(?:name|host|address|email|redacted)>"
)
_HOME = re.compile(r"""(?<=[\s'"=:,])~(?=/|['"]$)""")


def typeable(text: str) -> str:
    """A shell expands `~` only at the start of a bare word, and reads `<name>` as two redirections."""
    return _QUOTED_OR_MARK.sub(_for_a_shell, text)


def _for_a_shell(match: re.Match[str]) -> str:
    if match["single"]:
        return _HOME.sub("'\"$HOME\"'", match[0]).replace("''\"$HOME\"", '"$HOME"')
    if match["double"]:
        return _HOME.sub("$HOME", match[0])
    if match["home"]:
        return '"$HOME"'
    return f"'{match[0]}'"
