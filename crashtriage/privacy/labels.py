"""Secrets that a name gives away: `DB_PASSWORD=...`, `--token ...`, `"api_key": "..."`."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from itertools import pairwise

from crashtriage.privacy.strings import Span, word_set


class Secrecy(Enum):
    """What a name says about its value."""

    NONE = auto()  # max_tokens, AUTH_MODE, token_file
    POSSIBLE = auto()  # key, pass and signature are also a compiler's words, so the value decides
    LIKELY = auto()  # wandb_key, but also frame_key: any value that is no name from code
    CERTAIN = auto()  # password, HF_TOKEN, X-Api-Key


_STEMS = r"token|secret|pass|pw|cred|cookie|auth|key|sig|session|pat(?![a-z])|dsn|jwt|bearer"
_HAS_STEM = re.compile(_STEMS)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# These are matched at the end of a word, as in PGPASSWORD or authtoken.
_SECRET_ENDING = re.compile(
    r"(?:passw(?:or)?d|passphrase|passcode|secret|credentials?|token|(?:api|access|secret|private|auth)keys?"
    r"|(?:ssh|store|key|db)pass|sessionid)(?:value|base)?$"
)
_AMBIGUOUS_WORDS = word_set(
    "auth authorization bearer cookie cookies creds dsn jwt key keys pass passwords pat pw pwd secrets session sig "
    "signature tokens"
)
# As the last word of a longer name, these are secrets: MY_SERVICE_KEY, MYSQL_PWD, basic_auth.
_SECRET_WHEN_QUALIFIED = word_set("auth cookie creds dsn jwt key pat pw pwd")
# After the secret word, these make it a setting about a secret: token_file, AUTH_MODE, pad_token_ids.
_SETTING_WORDS = word_set(
    "algorithm backend budget cache count dim dir disabled enabled endpoint env error expiry file format helper idx "
    "ids index len length limit manager mask method mode name num path policy prefix provider required scope shape "
    "size sock states stdin timeout ttl type uri url user username var version"
)
# Before `token` or `key`, these make it a model's or a compiler's: eos_token, cache_key.
_MODEL_WORDS = word_set(
    "bos cache cls config dict dispatch end eos first foreign graph hash image input label last mask max min missing "
    "new next num output pad past per primary public sep sort special start state stop unexpected unk"
)

_NAME = re.compile(rf"(?<![\w-])[\w-]{{0,60}}?(?i:{_STEMS})[\w-]{{0,40}}")
_SIGN = re.compile(
    r"""\\?["']?\]?[ \t]{0,40}(?:=>|:=|=(?!=)|:(?!:))[ \t]{0,40}    # NAME=, "NAME" :, ["NAME"] =
    | %3[Dd]                                                        # = in a URL
    | ["'],\s{0,40}["'][vV]alue["']:\s?                             # {"name": "NAME", "value": ...}
    | ["'],\ ?(?=b?["'][^"']{0,500}["'](?!:))                       # ("NAME", "...")
    | >(?=[^<>]{1,500}</)                                           # <NAME>...</NAME>
    """,
    re.VERBOSE,
)
_SPACE = re.compile(r"(?: is| was| to)?:?\s{1,40}(?!-)")
_QUOTED_VALUE = re.compile(
    r"""[(\[]?(?:[bru]|SecretStr\()?(\\?["'`])(?P<value>(?:\\.|[^\n\x1f\\]){0,4000}?)(?:\1|(?=[\n\x1f])|$)"""
)
# It ends at a space, at a closing XML tag, or where the next pair starts: `a=VALUE&b=2`, `a=VALUE,"b":2`.
_BARE_VALUE = re.compile(r"""(?:(?:Bearer|Basic|Token) +)?(?P<value>(?:(?![&;,][\w-]{1,40}=|,["']|</)\S){1,4000})""")
_CLOSERS = "\"'`,;)]}\\"
# What stands where a secret would.
_NO_VALUE = re.compile(
    r"""(?i:none|null|nil|true|false|yes|no|on|off|enabled|disabled|default|required|optional|str|bool|int)$
    | (?i:and|argument|expired|for|invalid|is|missing|must|not|option|or|please|requires|the|to|via|was)$  # prose
    | \W*$                                                  # ***
    | \$[A-Z_]+$ | \$[({]                                   # $TOKEN, ${{ secrets.TOKEN }}
    | <[\w|/ ]+>$ | <(?:optimized|value)$                   # <pad>, <redacted>, gdb's <optimized out>
    | \d{1,4}\.\d+(?:[mun]?s|%)?$                           # a rate or a time
    | 0x[0-9a-f]{1,16}$                                     # an address
    | [(\[{][a-z_]+(?:$|[=.,])                              # a tuple of names
    | (?:self|args|os|cfg|config|settings)\.[a-zA-Z_]       # args.token
    | [A-Za-z_.]+[(\[](?:$|["']|[a-z_.]+(?:$|[,)\]]))       # getenv("TOKEN")
    """,
    re.VERBOSE,
)
# A name from code or a file, which may well have digits.
_IDENTIFIER = re.compile(
    r"""0x | \w+@entry= | .*(?:::|\\\d)                     # from gdb: sig@entry=6, aten::add, "\001"
    | (?i:sha\d+|md5): | [a-z_]+:\d+$                       # a fingerprint, or a numbered name
    | [~.]*/[a-z]                                           # a path
    | [\w/]+(?:\.\w+)*\.[a-z_]+\d{0,2}$                     # layer1.0.weight, torch.float32
    | [A-Za-z]+\d{0,3}(?:[_.-][A-Za-z]*\d{0,3})+$           # conv1_weight
    | (?:[A-Z][a-z]{2,}){2,}\d{0,2}$ | [a-z]+[_-][\d_-]+$   # ConstantFolding2, session_2025-03-14
    | [\w.]*[(\[]                                           # a call or an index
    """,
    re.VERBOSE,
)
_SHORTEST_GENERATED = 6


@lru_cache(maxsize=4096)
def secrecy_of(name: str) -> Secrecy:
    words = [word.lower() for word in _WORD.findall(name)]
    places = [place for place, word in enumerate(words) if word in _AMBIGUOUS_WORDS or _SECRET_ENDING.search(word)]
    if not places:
        return Secrecy.NONE
    before, word, after = words[: places[-1]], words[places[-1]], words[places[-1] + 1 :]
    if _SETTING_WORDS.intersection(after):
        return Secrecy.NONE
    if word in ("token", "tokens", "key", "keys") and before and before[-1] in _MODEL_WORDS:
        return Secrecy.NONE
    if after == ["id"]:
        return Secrecy.POSSIBLE
    if any(map(_SECRET_ENDING.search, [*words, *map("".join, pairwise(words))])):
        return Secrecy.CERTAIN
    if before and not after and word in _SECRET_WHEN_QUALIFIED:
        return Secrecy.CERTAIN if name.isupper() or "-" in name else Secrecy.LIKELY
    # DB_PASS and --db-pass are passwords, but fusion_pass is not. Nor is graph_signature, unlike X-Goog-Signature.
    if word in ("pass", "signature") and not after and ("-" in name or (before and name.isupper())):
        return Secrecy.CERTAIN
    return Secrecy.POSSIBLE


def is_secret(secrecy: Secrecy, value: str) -> bool:
    if secrecy is Secrecy.NONE or _NO_VALUE.match(value):
        return False
    if secrecy is Secrecy.LIKELY:
        return len(value) >= _SHORTEST_GENERATED and not _IDENTIFIER.match(value)
    return secrecy is Secrecy.CERTAIN or looks_generated(value)


def looks_generated(value: str) -> bool:
    """Letters mixed with digits, and no name from code: `hunter22`, but not `conv1_weight`."""
    if len(value) < _SHORTEST_GENERATED or " " in value or _IDENTIFIER.match(value):
        return False
    return any(map(str.isdigit, value)) and any(map(str.isalpha, value))


def labelled_secrets(text: str) -> Iterator[Span]:
    if not _HAS_STEM.search(text.lower()):
        return
    position = 0
    while name := _NAME.search(text, position):
        span = _secret_after(name)
        position = span[1] if span else name.end()
        if span:
            yield span


def _secret_after(name: re.Match[str]) -> Span | None:
    text, label = name.string, name[0]
    secrecy = secrecy_of(label)
    if secrecy is Secrecy.NONE:
        return None
    sign = _SIGN.match(text, name.end())
    separator = sign or _SPACE.match(text, name.end())
    span = separator and _value_at(text, separator.end())
    if not span:
        return None
    value = text[span[0] : span[1]]
    if value == label and text.startswith((",", ")"), span[1]):
        return None  # a keyword argument: login(token=token)
    if label.lower() == "key" and "cache" in text[max(name.start() - 40, 0) : name.start()].lower():
        return None
    if not sign and not label.startswith("-"):
        secrecy = Secrecy.POSSIBLE  # prose: "the token has expired", but "with password hunter22"
    elif label.lower() == "token" and len(value) < _SHORTEST_GENERATED:
        return None  # a parser's or a language model's: "unexpected token: 42"
    elif label in ("--auth", "--key") or (sign and text[name.start() - 1 : name.start()] in ("?", "&")):
        secrecy = Secrecy.CERTAIN  # in an option or a URL's query, `key` and `sig` have no other meaning
    return span if is_secret(secrecy, value) else None


def _value_at(text: str, start: int) -> Span | None:
    if quoted := _QUOTED_VALUE.match(text, start):
        return quoted.span("value")
    if bare := _BARE_VALUE.match(text, start):
        return bare.start("value"), bare.start("value") + len(bare["value"].rstrip(_CLOSERS))
    return None
