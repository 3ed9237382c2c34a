"""Find e-mail addresses, network addresses and the names of hosts."""

import ipaddress
import re
from collections.abc import Collection, Iterator

# Not memcpy@GLIBC_2.14, x@self.weight, git@github.com or systemd-coredump@0.service.
_EMAIL = re.compile(
    r"(?<![\w.+-])(?!git@)[\w.+-]{1,64}@(?!self\.)[A-Za-z0-9][A-Za-z0-9-]{0,63}(?:\.[A-Za-z0-9-]{1,63}){0,5}\.(?!service)[A-Za-z]{2,24}(?![\w(]|\.\w)"
)
_INTERNAL_HOST = re.compile(
    r"(?<![\w.-])(?:[a-z][\w-]{0,63}\.){1,6}(?:internal|corp|lan|intranet|localdomain|cluster\.local)(?:\.[a-z]{2,30}){0,3}(?![\w(-]|\.\w)"
)
_IPV4 = re.compile(r"(?<![\w.-])\d{1,3}(?:\.\d{1,3}){3}(?![\w+]|\.\w)")
# Global, private and link-local addresses. C++'s `c10::add` is valid too, but lies in none of those ranges.
_IPV6 = re.compile(
    r"(?i)(?<!\w)(?<!::)(?:[23][0-9a-f]{3}|f[cde][0-9a-f]{2})(?::[0-9a-f]{0,4}){1,6}:[0-9a-f]{1,4}(?!\w)"
)
_PORT = re.compile(r"""(?:\]?:|["'], ?|, | port )\d{2,5}\b(?!\.\d)""")
_BEFORE_ADDRESS = re.compile(
    r"""(?i)(?:://|@|(?:addr(?:ess)?|host(?:name)?|(?<![a-z])ip|inet|peer|endpoint|server|node|ssh|ping)["']?[\s:=(<"']{1,4})$"""
)
_SPEAKS_OF_VERSIONS = re.compile(
    r"(?i)tensorrt|trt|version|\bcu[a-z]{2}|\blib[a-z]|nvinfer|==|upgrade|fixed|you have|release|loaded"
)
# In "TensorRT 10.3.0.26 on 10.1.2.3", the product's name explains only the first.
_VERSION_THEN_PLACE = re.compile(r".*\d\.\d+ (?:on|at) $")
_HIGHEST_MAJOR_VERSION = 30

_HOST = r"(?P<host>[A-Za-z][\w.-]{0,62}\w)"
_HOST_PLACES = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        # hostname: node17, MASTER_ADDR=node17, --rdzv-endpoint=node17:29500
        r"(?i)(?:(?<![a-z] )\bhost|\bhost(?==|: \S*\d)|\bhostname"
        r"|master.(?:addr|host)|rdzv.endpoint|node.?(?:name|list))"
        rf"""["']? *[:=] *["']?{_HOST}(?![\w.-]*[(:][/:(])""",
        # --master_addr node17
        rf"(?i)(?<!\S)--(?:[\w-]{{0,20}}[-_])?(?:addr|address|host|hostname|endpoint|nodelist)[ =]{_HOST}(?![\w.-]*://)",
        # A prompt: (venv) NAME@node17:~$
        rf"^(?:\(\w+\) )?\[?(?!git@)(?P<user>[\w.-]{{1,64}})@{_HOST}[: ]",
        # scp m.onnx NAME@node17:/tmp
        rf"\b(?:ssh|scp|rsync|sftp)\s[^\n@]{{0,200}}?(?<!\S)(?P<user>[\w.-]{{1,64}})@{_HOST}",
        # The system's log: Mar 14 09:26:53 node17 kernel:
        rf"^[A-Z][a-z]{{2}} [ \d]\d \d\d:\d\d:\d\d {_HOST} [\w.-]{{1,40}}(?:\[\d+\])?: ",
        # Open MPI's and UCX's [node17:4711:0], and c10d's [node17]:29500
        rf"\[{_HOST}(?::\d{{3,}} ?(?::\d+)*\]|\]:\d{{4,5}}\b)",
        rf"(?:^|\s){_HOST}:\d+:\d+ \[\d+\] NCCL",
        # A URL with a port is a service of one's own: tcp://node17:29500
        rf"://(?:[^\s/@]{{1,99}}@)?{_HOST}:\d{{4,5}}\b",
        # connect to (node17, 29500), listening on node17:8000
        rf"(?i)(?:connect\w* to|listening on) \(?'?{_HOST}'?(?::|, )\d{{2,5}}\b",
        r"\*\*\* (?:JOB|STEP) \S+ ON (?P<host>[\w.-]{1,64})|srun: error: (?P<node>[\w.-]{1,64}): task",
    )
]
FILE_ENDINGS = (".cpp", ".cc", ".c", ".h", ".py", ".cu", ".cuh", ".hpp", ".rs", ".go")


def host_names(text: str) -> Iterator[str]:
    """With the user, where a prompt shows one."""
    for pattern in _HOST_PLACES:
        for match in pattern.finditer(text):
            yield from (name for name in match.groups() if name and not name.endswith(FILE_ENDINGS))


def ip_addresses(text: str, versions: Collection[str]) -> Iterator[str]:
    for match in _IPV4.finditer(text):
        if _is_routable(match[0]) and match[0] not in versions and not _may_be_a_version(match):
            yield match[0]
    yield from (match[0] for match in _IPV6.finditer(text) if _is_routable(match[0]))


def without_addresses(text: str, found: Collection[str]) -> str:
    """`found` has the IP addresses of the whole case, since one line may show what another leaves open."""

    def hide(match: re.Match[str]) -> str:
        return "<address>" if match[0] in found else match[0]

    text = _IPV6.sub(hide, _IPV4.sub(hide, text))
    return _INTERNAL_HOST.sub("<host>", _EMAIL.sub("<email>", text))


def _is_routable(text: str) -> bool:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return not address.is_loopback and not address.is_unspecified


def _may_be_a_version(match: re.Match[str]) -> bool:
    """TensorRT 10.3.0.26 is also a private address."""
    text, major = match.string, int(match[0].partition(".")[0])
    before = text[max(match.start() - 80, 0) : match.start()]
    if major > _HIGHEST_MAJOR_VERSION or _PORT.match(text, match.end()) or _BEFORE_ADDRESS.search(before):
        return False
    return major != 10 or before.endswith("/") or bool(_SPEAKS_OF_VERSIONS.search(_VERSION_THEN_PLACE.sub("", before)))
