"""Take credentials and tensor values out of a crash, before it is stored."""

import itertools
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache

from crashtriage.common.printable import printable
from crashtriage.model.crash import Crash
from crashtriage.privacy.strings import map_strings

REDACTED = "<redacted>"
_ALLOWED_VARIABLES = re.compile(
    r"(CUDA|CUDNN|CUBLAS|NCCL|TORCH|TORCHTRT|TORCHDYNAMO|TORCHINDUCTOR|PYTORCH|TRT|TENSORRT|OMP|MKL|KMP|MALLOC)_[A-Z0-9_]+"
    r"|NVIDIA_(\w+_VERSION|VISIBLE_DEVICES|TF32_OVERRIDE)|LD_(LIBRARY_PATH|PRELOAD)|GLIBC_TUNABLES|PYTHON(PATH|MALLOC)"
    r"|(LOCAL_)?(RANK|WORLD_SIZE)"
)
_ADDRESS_VARIABLE = re.compile(r"_(ADDR|HOST|HOSTID|URL|COMM_ID)$")
_IDENTITY_VARIABLES = ("USER", "LOGNAME", "SUDO_USER", "HOME", "HOSTNAME", "SLURMD_NODENAME", "MASTER_ADDR")
_SECRET_WORD = (
    r"(?:token|secret|passw(?:or)?d|passphrase|credentials?|cookie|authorization|(?<![a-z])(?:auth|pat|sig)|(?-i:(?<=_)PASS)|(?<=-)pass"
    r"|(?:api|access|private|secret|license|account|auth|session|client|wandb|ngc)[-_ ]?key(?:[-_]?id)?"
    r"|(?<=[-_])(?:key|pwd)|amz-signature)"
)
_SECRET_VARIABLE = re.compile(
    r"(?i)token(?!iz)|secret|passw|credential|key(?!ring|map|board)|auth(?!or_)|cookie|_pat$|_pass$|_pwd$|dsn"
)
_SECRET_OPTION = re.compile(rf"(?i)--?[\w-]{{0,40}}{_SECRET_WORD}")
_VALUE = r"""(?:"[^"\n]{1,2000}"|'[^'\n]{1,2000}'|(?:(?:Bearer|Basic|Token) +)?[^\s"'&<][^\s"'&]*)"""
_KEEP_LABEL = rf"\1{REDACTED}"
# Each pattern is tried only on text that has one of its words.
_RULES = [
    (("://",), r"(://)[^\s/]{1,2000}(?=@)", _KEEP_LABEL),
    (
        ("token", "secret", "pass", "credential", "cookie", "auth", "key", "pwd", "pat", "sig"),
        rf"""(?i)({_SECRET_WORD}\\?["']?(?: ?= ?|: +|:(?=["']))"""
        rf"""|(?<![\w-])--?[\w-]{{0,40}}{_SECRET_WORD} +(?!-))(?![=:]){_VALUE}""",
        _KEEP_LABEL,
    ),
    (("key=",), r"([?&]key=)[^\s&]+", _KEEP_LABEL),
    (("bearer ", "basic "), r"(?i)(\bbearer +|authorization: basic +)[\w.~+/=-]{8,}", _KEEP_LABEL),
    (("-u ", "--user "), r"((?:-u|--user) +[\w.@-]{1,100}:)\S+", _KEEP_LABEL),
    (
        ("hf_", "gh", "github_pat", "glpat", "sk-", "xox", "nvapi", "akia", "asia", "aiza", "eyj", "pypi-", "npm_"),
        r"(?<![\w-])(?:(?:hf|gh[pousr]|npm)_[A-Za-z0-9]{16,}|(?:github_pat_|glpat-|sk-|xox[a-z]-|nvapi-|pypi-|AIza)[\w-]{16,}"
        r"|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
        REDACTED,
    ),
    (("private key",), r"(?s)(-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----).*", _KEEP_LABEL),
]
_NUMBER = r"-?(?:\d{1,30}\.\d{0,30}(?:e[-+]?\d{1,3})?|nan|inf)"
_TENSOR_RULES = [
    (("type{",), r"(?s)(value=)(?:(?!value=).){0,4000}?\[ ?(\w+Type\{[\d,]*\}) ?\]", r"\1<\2>"),
    (("value={",), r"(value=)\{[^{}]{1,60}\}", r"\1<Tensor>"),
    (("tensor(", "array("), r"\b(tensor|array)\((?:\[[^()]*|-?\d[\d.e+-]*)", r"\1(..."),
    ((".",), rf"(?<![\w.])(?:{_NUMBER}f?[\s,\[\]]{{1,12}}){{3,}}(?:{_NUMBER})?", "<values> "),
    ((".",), rf"^[\s\[]{{0,40}}{_NUMBER}(?:[\s,]{{1,12}}{_NUMBER})?[\],]{{0,9}}$", "<values>"),
]
_SECRET_PATTERNS, _TENSOR_PATTERNS = (
    [(words, re.compile(pattern), new) for words, pattern, new in rules] for rules in (_RULES, _TENSOR_RULES)
)
_MAY_SHOW_TENSORS = frozenset(("log_tail", "earlier_errors", "line", "message", "text", "expression", "ir", "name"))
_KEY_MATERIAL = re.compile(r"[A-Za-z0-9+/]{60,}={0,2}")
_SYMBOLS = frozenset(("function", "module", "build_id", "sha256", "id", "kind", "origin", "time"))
_PATH = re.compile(r"/[a-z]+(/[\w.@-]+)+")
_SHORTEST_SECRET = 6


def scrub(crash: Crash) -> Crash:
    return Scrubber(crash).crash()


class Scrubber:
    """Knows the secrets of one crash, and takes them out of it and of any text that was made from it."""

    def __init__(self, crash: Crash) -> None:
        self._crash = crash
        known = _secret_values(crash.environment.variables) | _own_secret_values()
        known.update(_option_values(crash.command), _option_values(crash.process.arguments))
        # Programs also print their secrets with no label.
        self._secrets = sorted(
            (value for value in known if len(value) >= _SHORTEST_SECRET and not _PATH.fullmatch(value)),
            key=len,
            reverse=True,
        )

    def text(self, text: str) -> str:
        return self._field("text", text)

    def crash(self) -> Crash:
        crash = self._crash
        variables = crash.environment.variables
        environment = replace(
            crash.environment,
            variables={name: value for name, value in variables.items() if _is_allowed(name)},
            private_names=[*crash.environment.private_names, *filter(None, map(variables.get, _IDENTITY_VARIABLES))],
        )
        process = replace(crash.process, arguments=_without_option_values(crash.process.arguments))
        command = _without_option_values(crash.command)
        return map_strings(replace(crash, environment=environment, process=process, command=command), self._field)

    def _field(self, field: str, text: str) -> str:
        if field in _SYMBOLS:
            return printable(text)
        for secret in self._secrets:
            text = text.replace(secret, REDACTED)
        text = text if field == "source" and text == self._crash.source else scrub_text(text)
        return printable(_rewritten(text, _TENSOR_PATTERNS) if field in _MAY_SHOW_TENSORS else text)


def _secret_values(variables: Mapping[str, str]) -> set[str]:
    return {value for name, value in variables.items() if _SECRET_VARIABLE.search(name)}


@cache
def _own_secret_values() -> set[str]:
    """A launcher script may have printed one that the crashed process never had."""
    return _secret_values(os.environ)


def _is_allowed(name: str) -> bool:
    return (
        bool(_ALLOWED_VARIABLES.fullmatch(name))
        and not _SECRET_VARIABLE.search(name)
        and not _ADDRESS_VARIABLE.search(name)
    )


def _option_values(arguments: list[str]) -> list[str]:
    values = [value for option, value in itertools.pairwise(arguments) if _SECRET_OPTION.fullmatch(option)]
    pairs = (argument.partition("=") for argument in arguments)
    values += [value for name, _, value in pairs if _SECRET_OPTION.fullmatch("-" + name.lstrip("-"))]
    return [value for value in values if value and not value.startswith("--")]


def _without_option_values(arguments: list[str]) -> list[str]:
    values = set(_option_values(arguments))
    cleaned = []
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        name, _, value = argument.partition("=")
        if argument in values and _SECRET_OPTION.fullmatch(previous):
            argument = REDACTED
        elif value in values:
            argument = f"{name}={REDACTED}"
        elif previous in ("-u", "--user") and re.fullmatch(r"[\w.@-]+:[^\d].*", argument):
            argument = f"{argument.partition(':')[0]}:{REDACTED}"
        cleaned.append(argument)
    return cleaned


def scrub_text(text: str) -> str:
    if (
        len(text) >= 60
        and _KEY_MATERIAL.fullmatch(text)
        and not text.startswith("/")
        and not text.islower()
        and not text.isupper()
    ):
        return REDACTED
    return _rewritten(text, _SECRET_PATTERNS)


def _rewritten(text: str, rules: Iterable[tuple[tuple[str, ...], re.Pattern[str], str]]) -> str:
    lower = text.lower()
    for words, pattern, replacement in rules:
        for word in words:
            if word in lower:
                text = pattern.sub(replacement, text)
                break
    return text
