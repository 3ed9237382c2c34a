"""Reduce a function's name to what stays the same across compilers, builds and trace formats."""

import re
from functools import lru_cache
from typing import NamedTuple

_OPERATOR = re.compile(r"operator ?(\(\)|\[\]|new ?\[\]|delete ?\[\]|new\b|delete\b|<=>|<<=?|>>=?|->\*?|[<>]=?)")
_BRACKET = re.compile(r"[<>(){}\[\]]")
_LAMBDA = re.compile(r"[{<]lambda|'lambda(\d*)'|\$_(\d+)")
_NOISE = re.compile(
    r"\b(?:__cxx11|__1|__ndk1|_V2|AVX2|AVX512|DEFAULT|SVE\d*|VSX|ZVECTOR)::| (?:const|volatile|noexcept)\b| &&?(?=$|::)"
    r"|\.(?:isra|part|constprop|cold|lto_priv|llvm|localalias|_omp_fn|__uniq)\b.*|@.*|_(?:avx2|avx512|sse4\d?)$"
)
_ALIAS_PREFIX = re.compile(r"^(?:_*GI_+|IA__|INT_)")
_KERNEL = re.compile(
    r"at::native::(?:\w+::|\(anonymous namespace\)::){0,6}(?!VectorizedLoop|Vectorized)(\w+)(?:<[^()]{0,300}>)?\("
)
_CALLBACK = re.compile(r"\), ([\w:]+(?:\(anonymous namespace\)::[\w:]*)?(?:\(.{0,400}?\)::)?\{lambda.*)>::_M_invoke")
_LIBRARY_SUFFIX = re.compile(r"(?:-[0-9a-f]{8}|-[\d.]+)?(?:\.cpython-[\w-]+|\.abi3|\.\d+)*\.(?:so|dylib|dll|exe)\b.*")
_LONGEST = 20_000


class Name(NamedTuple):
    base: str
    closure: str = ""  # which lambda of that function or namespace, as "#2"


@lru_cache(maxsize=16384)
def normalise(function: str) -> Name:
    if function.isidentifier():
        return Name(_ALIAS_PREFIX.sub("", function))
    operators: list[str] = []

    def shield(match: re.Match[str]) -> str:
        operators.append(match[1].replace(" ", ""))
        return f"operator\0{len(operators) - 1}\0"

    outer, closure = _outside_brackets(
        _OPERATOR.sub(shield, function[:_LONGEST]).replace("(anonymous namespace)::", "").replace(")const", ")")
    )
    words = _NOISE.sub("", outer).split() or [""]
    base = re.sub("\0(\\d+)\0", lambda match: operators[int(match[1])], words[-1]).lstrip("*&").rstrip(":")
    return Name(_ALIAS_PREFIX.sub("", re.sub(r"operator(?=new|delete)", "operator ", base)), closure)


def _outside_brackets(text: str) -> tuple[str, str]:
    """The text at depth 0, up to the first lambda there, and that lambda's number."""
    outer, depth, start = "", 0, 0
    closure: str | None = None
    for bracket in _BRACKET.finditer(text):
        if bracket[0] in "<({[":
            if depth == 0:
                outer += text[start : bracket.start()]
                closure = "" if _LAMBDA.match(text, bracket.start()) else None
            depth += 1
        elif depth:
            depth, start = depth - 1, bracket.end()
            if depth == 0 and closure is not None:
                number = re.search(r"#\d+$", text[max(bracket.start() - 8, 0) : bracket.start()])
                return outer, number[0] if number else ""
    outer += text[start:] if depth == 0 else ""
    # LLVM spells lambdas without brackets, and counts from none, then 0.
    if llvm := _LAMBDA.search(outer):
        return outer[: llvm.start()], f"#{int(llvm[1] or -1) + 2}" if llvm[1] is not None else ""
    return outer, ""


def wrapped_name(function: str) -> Name | None:
    """The kernel or callback that was inlined into a generic wrapper, from the wrapper's template arguments."""
    arguments = function[:_LONGEST].partition("<")[2]
    if kernel := _KERNEL.search(arguments):
        return Name(f"at::native::{kernel[1]}")
    callback = _CALLBACK.search(arguments, 0, 3000)
    return normalise(callback[1]) if callback else None


@lru_cache(maxsize=1024)
def module_stem(module: str) -> str:
    """libnvinfer.so.10.0.1 gives libnvinfer."""
    stem = _LIBRARY_SUFFIX.sub("", module[-200:])
    # Java's loaders unpack a library under a random prefix.
    return re.sub(r"(?<=python)[\d.]+[dmt]?$|^\D*\d{8,}(?=lib)", "", stem)
