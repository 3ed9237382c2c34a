"""Reduce a function's name to what stays the same across compilers, builds and trace formats."""

import re
from functools import lru_cache
from typing import NamedTuple

# Operators whose names hold brackets, such as operator() and operator<<.
_OPERATOR = re.compile(r"operator ?(\(\)|\[\]|new ?\[\]|delete ?\[\]|new\b|delete\b|<=>|<<=?|>>=?|->\*?|[<>]=?)")
_BRACKET = re.compile(r"[<>(){}\[\]]")
_LAMBDA = re.compile(r"[{<]lambda|'lambda(\d*)'|\$_(\d+)")
# What builds differ in: std::__cxx11::, AVX2::, a trailing const or &, .isra.0, @GLIBC_2.14, _avx512.
_NOISE = re.compile(
    r"\b(?:__cxx11|__1|__ndk1|_V2|AVX2|AVX512|DEFAULT|SVE\d*|VSX|ZVECTOR)::| (?:const|volatile|noexcept)\b| &&?(?=$|::)"
    r"|\.(?:isra|part|constprop|cold|lto_priv|llvm|localalias|_omp_fn|__uniq)\b.*|@.*|_(?:avx2|avx512|sse4\d?)$"
)
_ALIAS_PREFIX = re.compile(r"^(?:_*GI_+|IA__|INT_)")
# The ends of libgomp-a34b3233.so.1, libc-2.31.so and _C.cpython-311-x86_64-linux-gnu.so.
_LIBRARY_SUFFIX = re.compile(r"(?:-[0-9a-f]{8}|-[\d.]+)?(?:\.cpython-[\w-]+|\.abi3|\.\d+)*\.(?:so|dylib|dll|exe)\b.*")
LONGEST_NAME = 20_000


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
        _OPERATOR.sub(shield, function[:LONGEST_NAME]).replace("(anonymous namespace)::", "").replace(")const", ")")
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


@lru_cache(maxsize=1024)
def module_stem(module: str) -> str:
    """libnvinfer.so.10.0.1 gives libnvinfer."""
    stem = _LIBRARY_SUFFIX.sub("", module[-200:])
    # Java's loaders unpack a library under a random prefix.
    return re.sub(r"(?<=python)[\d.]+[dmt]?$|^\D*\d{8,}(?=lib)", "", stem)
