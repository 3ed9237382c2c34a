"""One crash in one JSON file. The evidence is the record; the summary only saves signing it again."""

import zlib
from functools import cache
from pathlib import Path

import msgspec

from crashtriage.common.errors import UserError
from crashtriage.model.case import Verdict
from crashtriage.model.crash import Crash

FORMAT = 1
_LISTED_VERSIONS = ("torch", "torch-tensorrt", "tensorrt", "tensorrt-rtx", "onnxruntime")


class Summary(msgspec.Struct, gc=False):
    id: str
    signature: str | None
    title: str
    component: str
    kind: str
    signal: str | None
    time: str
    stored: str
    versions: str  # "torch 2.2.1, tensorrt 8.5.3"
    features: str  # one a line

    @property
    def key(self) -> str:
        """What it is counted under: a crash without a signature stands alone."""
        return self.signature or self.id


class Envelope(msgspec.Struct):
    format: int
    rules: int = 0  # which triage code and rules made the summary
    summary: msgspec.Raw = msgspec.Raw(b"null")
    crash: msgspec.Raw = msgspec.Raw(b"null")


_envelopes, _summaries = msgspec.json.Decoder(Envelope), msgspec.json.Decoder(Summary)


@cache
def rules_fingerprint() -> int:
    triage = Path(__file__).parent.parent / "signature"
    return zlib.crc32(
        b"".join(path.read_bytes() for path in sorted(triage.iterdir()) if path.suffix in (".py", ".toml"))
    )


def summarise(crash: Crash, verdict: Verdict, stored: str) -> Summary:
    known = crash.environment.versions
    versions = ", ".join(f"{name} {known[name]}" for name in _LISTED_VERSIONS if name in known)
    signature, features = verdict.signature, "\n".join(verdict.features)
    return Summary(
        crash.id,
        signature.id,
        signature.title,
        verdict.component,
        crash.kind,
        crash.signal,
        crash.time or stored,
        stored,
        versions,
        features,
    )


def file_name(crash: Crash) -> str:
    """A core that is read again with its libraries or its log makes a second file, and the fuller one is used."""
    named = sum(frame.function is not None for frame in crash.frames)
    decoded = sum(part is not None for part in (crash.exception, crash.node, crash.segment))
    fullness = named + decoded + len(crash.frames) + len(crash.python_frames) + len(crash.log_tail)
    return f"{crash.id}-{min(fullness, 99999):05}.json"


def encode(crash: Crash, summary: Summary) -> bytes:
    return (
        msgspec.json.encode({"format": FORMAT, "rules": rules_fingerprint(), "summary": summary, "crash": crash})
        + b"\n"
    )


def _envelope(path: str) -> Envelope:
    with open(path, "rb", buffering=0) as file:
        envelope = _envelopes.decode(file.readall())
    if envelope.format > FORMAT:
        raise UserError(f"{path} is from a newer crashtriage. Upgrade to read it.")
    return envelope


def _damaged(path: str, error: Exception) -> UserError:
    return UserError(f"the record {path} is damaged ({error}). Restore or delete that file; the others are unaffected.")


def read_crash(path: str) -> Crash:
    try:
        return msgspec.json.decode(_envelope(path).crash, type=Crash)
    except (msgspec.MsgspecError, OSError, UnicodeDecodeError) as error:
        raise _damaged(path, error) from error


def read_summary(path: str) -> Summary:
    try:
        envelope = _envelope(path)
        summary = _summaries.decode(envelope.summary)
    except (msgspec.MsgspecError, OSError, UnicodeDecodeError) as error:
        raise _damaged(path, error) from error
    if envelope.rules == rules_fingerprint():
        return summary
    from crashtriage.signature.verdict import triage

    crash = read_crash(path)
    return summarise(crash, triage(crash), summary.stored)
