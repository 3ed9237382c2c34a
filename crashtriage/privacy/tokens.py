"""Secrets that their look gives away: a long random token that nothing around it explains."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import pairwise
from typing import Any

from crashtriage.privacy.strings import BETWEEN_ARGUMENTS, Span, word_set

# The 200 most frequent of the 676 pairs of letters, in the words of CPython's and PyTorch's source.
_COMMON_PAIRS = word_set(
    """
    ab ac ad ag ai al am an ap ar as at au ay ba be bi bl bo bu ca ce ch ci ck cl co cr ct cu da dd de di do ds du
    ea ec ed ee ef eg el em en ep er es et ev ex fa fe ff fi fl fo fr fu ge gi gn gr gs ha he hi ho ia ib ic id ie
    if ig il im in io ip ir is it iv iz ke la ld le li ll lo ls lt lu ly ma mb me mi mo mp ms mu na nc nd ne nf ng
    ni nn no ns nt nu nv ob oc od ol om on oo op or os ot ou ov ow pa pe pi pl po pp pr ps pt pu qu ra rc rd re rg
    ri rm rn ro rr rs rt ru ry sa sc se sh si so sp ss st su sy ta tc te th ti tl to tr ts tt tu ty ub uc ue ul um
    un up ur us ut va ve vi wa we wi xp xt yp ze
    """
)
# In names, well over half of the neighbouring characters are such a pair or two digits. In random text, a fifth are.
_MOST_ORDINARY_IN_RANDOM = 0.42
_SHORTEST_RANDOM = 20
_CONTEXT = 300  # characters before a token that may explain it

_CANDIDATE = re.compile(rf"[A-Za-z0-9+/_-]{{{_SHORTEST_RANDOM - 1},}}={{0,2}}")
_LONG_PIECE = re.compile(rf"[A-Za-z0-9]{{{_SHORTEST_RANDOM},}}")
_LEADING_FOLDERS = re.compile(r"(?:/?[a-z]{2,}/)*")
_HEXADECIMAL = re.compile(r"(?:0x|g)?[0-9a-f]+|(?:0x)?[0-9A-F]+")
_DIGEST = re.compile(r"[0-9a-fA-F]{32,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# A vendor's short prefix on hexadecimal digits: dapi0123..., shpat_0123..., dop_v1_0123...
_PREFIXED_HEXADECIMAL = re.compile(
    r"(?!g[0-9a-f]|sha|md5|tmp|run|job|pod|git)(?=[a-f]*[g-z])[a-z]{2,4}[_-]?(?:v\d[_-])?[0-9a-f]{32,}"
)
# Prefixes that say enough alone, however regular the rest is. detect-secrets lacks most of those of ML services.
_PREFIXED_TOKEN = re.compile(
    r"(?<![A-Za-z0-9])(?:(?:hf(?:_oauth)?|gh[pousr]|npm)_[A-Za-z0-9]{16,}|A[KS]IA[A-Z0-9]{16}"
    r"|(?:hf_oauth_|ghs_\d|github_pat_|glpat-|sk-|xox[a-z]-|nvapi-|pypi-Ag|AIza|ya29\.)[\w.-]{16,}|eyJ[\w-]{8,}\.[\w.-]{8,})"
)
# A mangled C++ name, or a wrapped part of one: _ZN5torch3jit..., ...RKNS_6TensorES3_
_MANGLED = re.compile(
    r"(?:^|[_/+-])_?_Z[A-Z0-9]|^ZN\d|S[0-9A-Z]?_.{0,40}S[0-9A-Z]?_|NS\d?_\d|St\d+[a-z_]{4}|N3c10|N2at"
)
# Names that compilers make: Inductor's and Triton's cache keys, and kernels.
_GENERATED_NAME = re.compile(
    r"(?:^|[/_])(?:[acf][a-z2-7]{50,51}|[A-Z2-7]{52})(?:$|[/_])|^(?:__myl|triton_|cutlass|sm\d\d|nvjet_|Cijk_)"
)
# What comes just before a token that is no secret: `sha256=`, `Build ID: `, `"request_id": "`.
_EXPLAINING_LABEL = re.compile(
    r"(?i)(?:sha-?\d*|md5|h1|hash|digest|checksum|commit|revision|etag|fingerprint|integrity|cache.key|kernel|request|(?<![a-z])id|uuid|(?-i:I[dD]))"
    r"""[\s:="'(]{1,5}$"""
)
_INSIDE_PATH = re.compile(
    r"""(?:^|[\s="'(\[,]|:(?!//)|-[IL])(?:[~.$\w]*/(?:\.?[a-z_][a-z0-9_.-]*|Users)/|[A-Z]:\\)[^\s"'?=]*$"""
)
_FILE_ENDING = re.compile(r"\.[a-z][a-z0-9]{0,7}(?![\w-])")
_SPEAKS_OF_SECRETS = re.compile(
    r"(?i)(?:api.?key|\btoken\b|codecov|secret|passw|credential|\blogin|authenticat|webhook)[^\n/]{0,40}$"
)
# A key as one part of a URL, after a word that says so: https://example.org/api-key/0123...
_KEY_IN_URL = re.compile(
    r"(?i)://\S{0,300}?[/?&_-](?:(?:api)?keys?|tokens?|secrets?|auth|access|(?:web)?hooks?|licen[cs]e|invite)[/=]"
    rf"(?P<secret>{_DIGEST.pattern})"
)
_SPEAKS_OF_HASHES = re.compile(
    r"(?i)hash|sum\b|digest|sha\d|md5|commit|\bgit\b|\bhead\b|merge|\brev|\bref|branch|version|build|\bids?\b|_id\b"
    r"|cache|container|image|layer|blob|kernel|tactic|engine|graph|\.so\b|\bsha\b|expected|mismatch"
)
_REST_OF_TOKEN = re.compile(r"(?:[.~][\w+/~-]{6,}={0,2})*")
_START_OF_TOKEN = re.compile(r"(?:[\w-]{1,19}[.~]){1,2}$")
# The detectors of detect-secrets that know a vendor's format. Only their patterns are used: nothing is verified online.
_VENDOR_DETECTORS = word_set(
    "AWSKeyDetector DiscordBotTokenDetector GitHubTokenDetector GitLabTokenDetector MailchimpDetector OpenAIDetector "
    "PypiTokenDetector SendGridDetector SlackDetector SquareOAuthDetector StripeDetector TwilioKeyDetector"
)


def random_tokens(text: str) -> Iterator[Span]:
    candidates = list(_CANDIDATE.finditer(text))
    if not candidates:
        return
    yield from (match.span() for match in _PREFIXED_TOKEN.finditer(text))
    yield from (match.span("secret") for match in _KEY_IN_URL.finditer(text))
    for candidate in candidates:
        if _is_secret(candidate):
            yield _whole_token(candidate)


def _is_secret(candidate: re.Match[str]) -> bool:
    token, text = candidate[0], candidate.string
    if _MANGLED.search(token):
        return False
    random = _looks_random(token)
    if not random and not _DIGEST.search(token):
        return False
    if _GENERATED_NAME.search(token):
        return False
    before = text[max(candidate.start() - _CONTEXT, 0) : candidate.start()]
    if _DIGEST.fullmatch(token):
        return _is_hexadecimal_key(candidate, before)
    if (random or _PREFIXED_HEXADECIMAL.fullmatch(token)) and not _is_explained(candidate, before):
        return True
    return _has_vendor_format(token)


def _is_hexadecimal_key(candidate: re.Match[str], before: str) -> bool:
    """Such a key looks just like a hash or a UUID, so only the words around it can tell."""
    if _EXPLAINING_LABEL.search(before):
        return False
    if _SPEAKS_OF_SECRETS.search(before):
        return True
    after = candidate.string[candidate.end() : candidate.end() + _CONTEXT]
    if "-" in candidate[0] or candidate[0].isdecimal() or not before.endswith((" ", "=", "'", '"', BETWEEN_ARGUMENTS)):
        return False
    return not _SPEAKS_OF_HASHES.search(before + after) and not after.startswith((".", "@", "  "))


def _is_explained(candidate: re.Match[str], before: str) -> bool:
    token = candidate[0]
    if _EXPLAINING_LABEL.search(before) or token.startswith(("sha256-", "sha384-", "sha512-")):
        return True
    return bool(
        _FILE_ENDING.match(candidate.string, candidate.end())
        or _INSIDE_PATH.search(before + token[:_CONTEXT].rstrip("="))
    )


def _looks_random(token: str) -> bool:
    if any(_is_jumbled(piece) for piece in _LONG_PIECE.findall(token) if not _DIGEST.search(piece)):
        return True
    if _is_base64(token):
        return True
    # In a URL, the plain words of the path would hide a token's randomness.
    return "/" in token and any(map(_is_base64, token.split("/")))


def _is_base64(token: str) -> bool:
    """Its own signs cut it into short pieces, but there are fewer of them than a name has underscores."""
    token = _DIGEST.sub("", token).rstrip("=")
    signs = sum(map(token.count, "+/_-"))
    mixed_case = sum(map(str.isupper, token)) > 3 and sum(map(str.islower, token)) > 3
    return len(token) >= _SHORTEST_RANDOM and mixed_case and signs * 6 < len(token) and _is_jumbled(token)


def _is_jumbled(token: str) -> bool:
    if _HEXADECIMAL.fullmatch(token) or len(set(token)) < 10:
        return False
    pairs = [first + second for first, second in pairwise(token) if first.isalnum() and second.isalnum()]
    return sum(map(_is_ordinary, pairs)) < _MOST_ORDINARY_IN_RANDOM * len(pairs)


def _is_ordinary(pair: str) -> bool:
    if pair[0].islower() and pair[1].isupper():
        return False
    return pair.isdigit() or pair.lower() in _COMMON_PAIRS


def _whole_token(candidate: re.Match[str]) -> Span:
    """With the parts that dots join to it, and without the plain start of a URL's path."""
    text, (start, end) = candidate.string, candidate.span()
    if rest := _REST_OF_TOKEN.match(text, end):
        end = rest.end()
    folders = _LEADING_FOLDERS.match(text, start)
    if folders and folders[0]:
        return folders.end(), end
    earlier = _START_OF_TOKEN.search(text, max(start - 40, 0), start)
    return (earlier.start() if earlier else start), end


def _has_vendor_format(token: str) -> bool:
    # Importing the library takes a tenth of a second, which a path or a kernel's name with a plain hash need not pay.
    if all(map(_HEXADECIMAL.fullmatch, _LONG_PIECE.findall(token))) and "-us" not in token:
        return False
    return any(pattern.search(token) for pattern in _vendor_patterns())


@cache
def _vendor_patterns() -> list[re.Pattern[str]]:
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    detectors: Iterable[Any] = get_mapping_from_secret_type_to_class().values()
    return [
        pattern for detector in detectors if detector.__name__ in _VENDOR_DETECTORS for pattern in detector.denylist
    ]
