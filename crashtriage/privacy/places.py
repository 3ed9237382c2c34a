"""Secrets that their place gives away: in a URL, a header, a login command or a private key's block."""

import re
from collections.abc import Iterator

from crashtriage.privacy.labels import Secrecy, is_secret
from crashtriage.privacy.strings import Span

_ARGUMENT = r"""(?P<secret>"[^"\n]+"|'[^'\n]+'|[^\s"'-][^\s"']*)"""
_SAME_COMMAND = r"[^\n|;&]{0,300}?"
_END_OF_COMMAND = r"""(?=["']?\s*(?:$|[\n|;&>]|2>))"""
_READS_A_PASSWORD = r"(?:\b(?:login|chpasswd|passwd|kinit|sudo\s-S)\b|--passphrase-fd|--password-stdin)"
_HEADER_SIGN = r"""\\?["']? ?[:=] ?b?\\?["']?"""

# Each pattern is tried only on text that has its word. The group `secret` is what goes.
_PLACES = [
    # https://NAME:SECRET@example.org, where the password may hold a slash or an @. A port with a path is none.
    ("://", r"""://(?P<secret>[^\s/:@]{0,200}:(?!\d{1,5}/)[^\s"]{1,500}|[^\s/:@"]{1,2000})@(?=[\w\[])"""),
    # Authorization: ApiKey SECRET
    (
        "authorization",
        rf"""(?i)authorization{_HEADER_SIGN}(?:[a-z][\w-]{{1,20}} +)?(?P<secret>(?:="[^"\n]*"|[^\n\x1f"'])+)""",
    ),
    ("bearer ", r"(?i)\bbearer +(?P<secret>(?![a-z]{1,14}\b)[\w.~+/=-]{8,})"),
    # Cookie: a=SECRET; b=SECRET
    ("cookie", rf"""(?i)cookies?(?:{_HEADER_SIGN}|\s["']?)(?P<secret>[\w.-]{{1,99}}=(?:"[^"\n]*"|[^\n\x1f"'])+)"""),
    # curl -u NAME:SECRET and smbclient -U NAME%SECRET, but not docker run -u 1000:1000
    (
        "-u",
        r"""(?<!\S)(?:-[uU]|--user|--proxy-user)[\s=]["']?[\w.@$-]{0,100}[:%](?!\d+(?!\S)|\$)(?P<secret>[^\s"']+)""",
    ),
    # requests.get(url, auth=("NAME", "SECRET"))
    ("auth", r"""(?i)auth=?\(["'][^"']{0,99}["'], ?(?P<secret>"[^"\n]+"|'[^'\n]+')"""),
    # docker login -u NAME -p SECRET
    (
        "-p",
        rf"\b(?:login|sshpass|twine|mongo\w*|cqlsh|unzip|zip|7za?|sqlcmd)\b{_SAME_COMMAND}(?<!\S)-[pP][\s=]?{_ARGUMENT}",
    ),
    ("mysql", rf"\bmysql\w*{_SAME_COMMAND}\s-p{_ARGUMENT}"),
    ("lftp", rf"lftp{_SAME_COMMAND}\s-u\s[^\s,]{{1,100}},{_ARGUMENT}"),
    ("ldap", rf"\bldap[a-z]+{_SAME_COMMAND}\s-w\s?{_ARGUMENT}"),
    ("ldappasswd", rf"\bldappasswd{_SAME_COMMAND}\s-s\s?{_ARGUMENT}"),
    # A capital P, because these take a port after the small one.
    ("-p", rf"\b(?:ipmitool|mosquitto_[a-z]+){_SAME_COMMAND}\s-P\s?{_ARGUMENT}"),
    # htpasswd -b FILE NAME SECRET, or with -n and no file. The password is the last word.
    ("htpasswd", rf"\bhtpasswd(?={_SAME_COMMAND}\s-[a-zA-Z]*b){_SAME_COMMAND}\s{_ARGUMENT}{_END_OF_COMMAND}"),
    # sqlplus NAME/SECRET@DATABASE
    ("sqlplus", rf"\bsqlplus{_SAME_COMMAND}\s\w{{1,100}}/(?P<secret>[^\s@]+)"),
    # mc alias set ALIAS URL NAME SECRET
    ("alias", rf"\bmc\salias\sset(?:\s\S{{1,200}}){{3}}\s{_ARGUMENT}"),
    ("redis-cli", rf"redis-cli{_SAME_COMMAND}\s-a\s{_ARGUMENT}"),
    # wandb login --relogin SECRET
    ("login", rf"\b(?:wandb|vault|comet|swanlab)\slogin(?:\s--host\s\S+|\s--?[\w=:/.-]+){{0,5}}\s{_ARGUMENT}"),
    # echo SECRET | docker login --password-stdin
    ("|", rf"\b(?:echo(?:\s-n)?|printf(?:\s'?%s'?)?)\s{_ARGUMENT}\s?\|{_SAME_COMMAND}{_READS_A_PASSWORD}"),
    # server.login("NAME", "SECRET")
    ("login(", r"""login\(["'][^"']{0,99}["'], ?(?P<secret>"[^"\n]+"|'[^'\n]+')"""),
    # A line of .netrc: machine example.org login NAME password SECRET
    ("login", rf"\blogin\s\S{{1,100}}\spassword\s{_ARGUMENT}"),
    # aws configure set aws_secret_access_key SECRET
    (
        "config",
        rf"\bconfig(?:ure)?\s(?:set\s|--global\s)?\S{{0,99}}(?i:password|token|secret|_key)[\w.-]{{0,40}}\s{_ARGUMENT}",
    ),
    # poetry config http-basic.INDEX NAME SECRET
    ("http-basic.", rf"http-basic\.\S{{1,99}}\s\S{{1,99}}\s{_ARGUMENT}"),
    ("::add-mask::", r"::add-mask::(?P<secret>[^\n]+)"),
    ("private key", r"(?s)-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,9}-----(?P<secret>.+?)(?=-----END|\Z)"),
]
_PATTERNS = [(word, re.compile(pattern)) for word, pattern in _PLACES]
_ANY_WORD = re.compile("|".join(re.escape(word) for word, _ in _PLACES))
_BASE64_LINE = re.compile(r"(?:^|\s)([A-Za-z0-9+/=]{4,80})$")


def placed_secrets(text: str) -> Iterator[Span]:
    lower = text.lower()
    if not _ANY_WORD.search(lower):
        return
    for word, pattern in _PATTERNS:
        if word not in lower:
            continue
        for match in pattern.finditer(text):
            if is_secret(Secrecy.CERTAIN, match["secret"].strip("\"'")):
                yield _inside_quotes(match)


def _inside_quotes(match: re.Match[str]) -> Span:
    start, end = match.span("secret")
    return (start + 1, end - 1) if match["secret"].startswith(("'", '"')) else (start, end)


def private_key_lines(lines: list[str]) -> Iterator[str]:
    """A key's last line can be too short to look random, and a log's tail may hold only one end of the block."""
    for place, line in enumerate(lines):
        if "PRIVATE KEY" not in line or "-----" not in line:
            continue
        inwards = reversed(lines[:place]) if "-----END" in line else lines[place + 1 :]
        for neighbour in inwards:
            body = _BASE64_LINE.search(neighbour.rstrip())
            if not body or (body[1].isalpha() and body[1].islower()):
                break
            yield body[1]
