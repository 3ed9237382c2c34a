"""One crash in one JSON file. The evidence is the record; the summary only saves signing it again."""

import os
import shlex
import zlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import msgspec

from crashtriage.common.errors import UserError
from crashtriage.model.case import Verdict
from crashtriage.model.crash import Crash
from crashtriage.model.job import RankState
from crashtriage.rules.folders import runtime_files
from crashtriage.store.errors import unreadable

FORMAT = 1
_LONGEST_COMMAND = 200


class JobPart(msgspec.Struct, gc=False):
    """What one record saw of a distributed job."""

    key: str
    rank: int | None  # of the record's own process
    started: str
    ended: str
    ranks: list[RankState]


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
    site: str = ""  # as in `Verdict`
    source: str = ""  # the file that it came from, or its command
    build: str = ""  # the build id of the blamed library
    job: JobPart | None = None
    former: str | None = None  # the signature that its record holds, if today's rules give another

    @property
    def key(self) -> str:
        """What it is counted under: a crash without a signature stands alone."""
        return self.signature or self.id


@dataclass
class SignedCrash:
    crash: Crash  # scrubbed
    verdict: Verdict
    summary: Summary
    new_file: str | None = None  # its record's name, if that was not in the store before
    failure: str | None = None  # why it could not be stored


class Envelope(msgspec.Struct):
    format: int
    rules: int = 0  # which triage code and rules made the summary
    summary: msgspec.Raw = msgspec.Raw(b"null")
    crash: msgspec.Raw = msgspec.Raw(b"null")


_envelopes, _summaries = msgspec.json.Decoder(Envelope), msgspec.json.Decoder(Summary)


@cache
def rules_fingerprint() -> int:
    """It changes with anything that may change a signature."""
    files = sorted((Path(__file__).parent.parent / "signature").glob("*.py"))
    files += runtime_files("runtime.toml") + runtime_files("signing.py")
    return zlib.crc32(b"".join(path.read_bytes() for path in files))


def summarise(crash: Crash, verdict: Verdict, stored: str) -> Summary:
    from crashtriage.rules.runtime import listed_versions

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
        listed_versions(crash.environment.versions),
        features,
        verdict.site,
        crash.source or shlex.join(crash.command)[:_LONGEST_COMMAND],
        _blamed_build(crash, verdict),
        _job_part(crash, stored),
    )


def _job_part(crash: Crash, stored: str) -> JobPart | None:
    job = crash.job
    if job is None or job.key is None:
        return None
    ended = max((state.time for state in job.ranks if state.time), default=crash.time or stored)
    return JobPart(job.key, crash.process.rank, job.started or ended, ended, job.ranks)


def _blamed_build(crash: Crash, verdict: Verdict) -> str:
    blamed = (module for module in crash.modules if os.path.basename(module.path) == verdict.blame.module)
    return next((module.build_id or "" for module in blamed), "")


def file_name(crash: Crash) -> str:
    """A core that is read again with its libraries or its log makes a second file, and the fuller one is used."""
    named = sum(frame.function is not None for frame in crash.frames)
    decoded = sum(part is not None for part in (crash.exception, crash.node, crash.segment))
    fullness = named + decoded + len(crash.frames) + len(crash.python_frames) + len(crash.log_tail)
    return f"{crash.id}-{min(fullness, 99999):05}.json"


def crash_id_of(record: str | Path) -> str:
    return Path(record).stem.partition("-")[0]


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
    return UserError(
        f"the record {path} is damaged ({error}); the others are unaffected. "
        f"Restore that file, or run: crashtriage remove {crash_id_of(path)}"
    )


def read_crash(path: str) -> Crash:
    try:
        return msgspec.json.decode(_envelope(path).crash, type=Crash)
    except OSError as error:
        raise UserError(unreadable(path, error)) from error
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise _damaged(path, error) from error


def read_summary(path: str) -> Summary:
    try:
        envelope = _envelope(path)
        summary = _summaries.decode(envelope.summary)
    except OSError as error:
        raise UserError(unreadable(path, error)) from error
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise _damaged(path, error) from error
    if envelope.rules == rules_fingerprint():
        return summary
    from crashtriage.privacy.secrets import REDACTED
    from crashtriage.signature.verdict import triage

    crash = read_crash(path)
    current = summarise(crash, triage(crash), summary.stored)
    if REDACTED in current.features:
        current.signature = summary.signature  # what signed it is no longer in the record
    if current.signature != summary.signature:
        current.former = summary.signature
    return current
