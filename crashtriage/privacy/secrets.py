"""Take credentials and tensor values out of a crash, before it is stored."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, lru_cache
from urllib.parse import quote

from crashtriage.common.printable import printable
from crashtriage.model.crash import Crash
from crashtriage.privacy import variables
from crashtriage.privacy.labels import labelled_secrets, looks_generated
from crashtriage.privacy.places import placed_secrets, private_key_lines
from crashtriage.privacy.strings import BETWEEN_ARGUMENTS, SYMBOLS, Span, map_strings
from crashtriage.privacy.tensors import without_tensor_values
from crashtriage.privacy.tokens import random_tokens

REDACTED = "<redacted>"

# A shorter value is hidden where it is labelled, but elsewhere it would match by chance.
_SHORTEST_KNOWN = 6
# A value that names where a secret is kept, as GOOGLE_APPLICATION_CREDENTIALS does.
_PATH = re.compile(r"/[a-z]+(/[\w.@-]+)+")
# Rows of numbers in these are options, not tensors.
_WITHOUT_TENSORS = frozenset(("Crash.command", "Crash.settings", "Process.arguments", "Environment.variables"))
_OPTION_OR_VARIABLE = re.compile(r"(?:[\w.-]+=|-\w)?")


def scrub(crash: Crash) -> Crash:
    return Scrubber(crash).crash()


def scrub_text(text: str) -> str:
    """For text that belongs to no crash."""
    return _redacted(text, _secrets_in(text))


class Scrubber:
    """Knows the secrets of one crash, and takes them out of it and of any text that was made from it."""

    def __init__(self, crash: Crash) -> None:
        self._crash = crash
        self._known = _known_secrets(crash)

    def crash(self) -> Crash:
        crash, environment = self._crash, self._crash.environment
        environment = replace(
            environment,
            variables=variables.allowed(environment.variables),
            private_names=[*environment.private_names, *variables.identities(environment.variables)],
        )
        process = replace(crash.process, arguments=_redacted_arguments(crash.process.arguments))
        command = _redacted_arguments(crash.command)
        return map_strings(replace(crash, environment=environment, process=process, command=command), self._field)

    def text(self, text: str) -> str:
        return self._field("", text)

    def _field(self, field: str, text: str) -> str:
        if field in SYMBOLS:
            return printable(text)
        text = _redacted(text, [*_secrets_in(text), *self._known_in(text)])
        if field not in _WITHOUT_TENSORS:
            text = without_tensor_values(text)
        return printable(text)

    def _known_in(self, text: str) -> Iterator[Span]:
        for secret in self._known:
            if secret in text:
                yield from (match.span() for match in re.finditer(_pattern_of(secret), text))


def _pattern_of(secret: str) -> str:
    """A password that is a plain word or number must not take a bite out of a longer one."""
    if secret.isalpha():
        return rf"(?<![A-Za-z]){secret}(?![a-z])"
    if secret.isdigit():
        return rf"(?<!\d){secret}(?!\d)"
    return re.escape(secret)


def _known_secrets(crash: Crash) -> set[str]:
    """Programs also print their secrets with no label, so one that is recognised once is hidden everywhere."""
    values = {*variables.secret_values(crash.environment.variables), *variables.secret_values(crash.settings)}
    values |= _own_secret_values()
    for arguments in (crash.command, crash.process.arguments):
        for argument, spans in zip(arguments, _secrets_by_argument(arguments), strict=True):
            values.update(argument[start:end] for start, end in spans)
    for line in crash.log_tail:
        values.update(filter(looks_generated, (line[start:end] for start, end in _secrets_in(line))))
    values = {value for value in values if len(value) >= _SHORTEST_KNOWN and not _PATH.fullmatch(value)}
    in_urls = {quote(value, safe="", errors="replace") for value in values}
    return values | in_urls | set(private_key_lines(crash.log_tail))


@cache
def _own_secret_values() -> set[str]:
    """A launcher script may have printed one that the crashed process never had."""
    return set(variables.secret_values(os.environ))


@lru_cache(maxsize=4096)
def _secrets_in(text: str) -> tuple[Span, ...]:
    return (*labelled_secrets(text), *placed_secrets(text), *random_tokens(text))


def _secrets_by_argument(arguments: list[str]) -> Iterator[list[Span]]:
    """The whole command is searched, since one argument can give away the next."""
    spans = _secrets_in(BETWEEN_ARGUMENTS.join(arguments))
    offset, previous = 0, ""
    for argument in arguments:
        own = [(start - offset, end - offset) for start, end in spans if 0 <= start - offset < len(argument)]
        # A value runs to the end of its argument, spaces and all, unless the argument is a script.
        if own and not re.fullmatch(r"-[a-z]*c", previous) and _OPTION_OR_VARIABLE.fullmatch(argument, 0, min(own)[0]):
            own = [(min(own)[0], len(argument))]
        yield own
        offset, previous = offset + len(argument) + 1, argument


def _redacted_arguments(arguments: list[str]) -> list[str]:
    return list(map(_redacted, arguments, _secrets_by_argument(arguments)))


def _redacted(text: str, spans: Iterable[Span]) -> str:
    """Spans that overlap become one mark."""
    pieces: list[str] = []
    position = 0
    for start, end in sorted(spans):
        if start > position or not pieces:
            pieces += [text[position:start], REDACTED]
        position = max(position, end)
    return "".join(pieces) + text[position:]
