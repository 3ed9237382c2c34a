"""How right the parsers and signatures are, beside siggen and ClusterFuzz where those are installed.

Usage: python -m benchmarks.accuracy [--labels LABELS] [BUCKETS]
LABELS is a file like fixtures/reports/labels.jsonl. BUCKETS is a folder with a subfolder of gdb traces for each bug.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

from benchmarks import CLUSTERFUZZ
from crashtriage.signature.similarity import RELATED_FROM, similarity
from crashtriage.signature.verdict import triage
from crashtriage.text.reader import read_text

PASTES = Path(__file__).parent.parent / "fixtures/pastes"
REPORT_LABELS = PASTES.parent / "reports/labels.jsonl"


def first_crash(path):
    with path.open("rb") as file:
        return next(iter(read_text(file)), None)


def scored_labels():
    labels = map(json.loads, (PASTES / "labels.jsonl").read_text().splitlines())
    return [label for label in labels if not label["best_effort"]]


def wrong_fields(label, crash):
    verdict = triage(crash)
    equal = {"signal": crash.signal, "n_frames": len(crash.frames) or None, "component": verdict.component}
    containing = {
        "blame_function": verdict.blame.function,
        "blame_module": verdict.blame.module,
        "last_activity": crash.activity.line,
    }
    wrong = [name for name, found in equal.items() if found != label[name]]
    return wrong + [
        name for name, found in containing.items() if (label[name] not in (found or "") if label[name] else found)
    ]


def analysed_reports(labels_file):
    """Each label, with the first record that the command gives for its file, or None."""
    labels = list(map(json.loads, labels_file.read_text().splitlines()))
    with tempfile.TemporaryDirectory() as store:
        output = subprocess.check_output(
            [
                sys.executable,
                "-m",
                "crashtriage",
                "analyze",
                "--json",
                *(labels_file.parent / x["file"] for x in labels),
            ],
            env={**os.environ, "CRASHTRIAGE_HOME": store},
            stderr=subprocess.DEVNULL,
        )
    records = {Path(record["source"]).name: record for record in map(json.loads, reversed(output.splitlines()))}
    return [(label, records.get(label["file"])) for label in labels]


def _field(record, path):
    """`*` is the whole record, less its log."""
    value = {name: part for name, part in record.items() if name != "log_tail"}
    for name in path.split(".") if path != "*" else ():
        value = (value or {}).get(name)
    if value in (None, [], {}):
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _has(text, answer):
    return text == "" if answer is None else answer.lower() in text.lower()


def wrong_answers(label, record):
    """A field must hold one of its expected answers, and none of its forbidden ones."""
    if label.get("nothing"):
        return ["a false alarm"] if record else []
    if record is None:
        return ["nothing found"]
    expected, forbidden = label["expect"].items(), label["forbid"].items()
    missing = [path for path, answers in expected if not any(_has(_field(record, path), one) for one in answers)]
    return missing + [path for path, answers in forbidden if any(_has(_field(record, path), one) for one in answers)]


def report_pair_counts(analysed):
    grouped = [(label["group"], record["signature"]["id"]) for label, record in analysed if record and label["group"]]
    return pair_counts(*zip(*grouped, strict=True))


def ours(paths, crashes):
    return [triage(crash).signature.id for crash in crashes]


def siggen(paths, crashes):
    """It has no parser, so it is given our frames."""
    from siggen.generator import SignatureGenerator

    def signature(crash):
        frames = [{"function": frame.function, "module": frame.module} for frame in crash.frames]
        threads = [{"frames": [{key: value for key, value in frame.items() if value} for frame in frames]}]
        found = SignatureGenerator().generate({"os": "Linux", "crashing_thread": 0, "threads": threads}).signature
        return None if found.startswith("EMPTY") else found

    return list(map(signature, crashes))


def clusterfuzz(paths, crashes):
    return list(map(json.loads, subprocess.check_output([*CLUSTERFUZZ, *paths]).splitlines()))


def pair_counts(groups, ids):
    """Same-bug pairs that are merged, same-bug pairs in all, and false merges."""
    pairs = Counter(
        (one == other, first is not None and first == second)
        for (one, first), (other, second) in itertools.combinations(zip(groups, ids, strict=True), 2)
    )
    return pairs[True, True], pairs[True, True] + pairs[True, False], pairs[False, True]


def bcubed(buckets, ids):
    ids = [found or index for index, found in enumerate(ids)]
    both, by_id, by_bucket = Counter(zip(buckets, ids, strict=True)), Counter(ids), Counter(buckets)
    precision = sum(count * count / by_id[found] for (_, found), count in both.items()) / len(ids)
    recall = sum(count * count / by_bucket[bucket] for (bucket, _), count in both.items()) / len(ids)
    return precision, recall, 2 * precision * recall / (precision + recall)


def recall_at_1(buckets, crashes):
    """How often the most similar other crash is in the same bucket, for crashes whose bucket has another."""
    features, sizes = [triage(crash).features for crash in crashes], Counter(buckets)
    asked = [index for index, bucket in enumerate(buckets) if sizes[bucket] > 1]
    hits = 0
    for index in asked:
        score, other = max(
            (similarity(features[index], theirs)[0], -other) for other, theirs in enumerate(features) if other != index
        )
        hits += score >= RELATED_FROM and buckets[-other] == buckets[index]
    return hits / len(asked)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--labels", type=Path, default=REPORT_LABELS)
    parser.add_argument("buckets", type=Path, nargs="?")
    arguments = parser.parse_args()
    analysed = analysed_reports(arguments.labels.resolve())
    right = sum(not wrong_answers(*pair) for pair in analysed)
    print(f"reports with every answer right: {right} of {len(analysed)}")
    signers = [ours]
    if find_spec("siggen"):
        signers.append(siggen)
    if CLUSTERFUZZ[0]:
        signers.append(clusterfuzz)
    labels = scored_labels()
    paths = [PASTES / label["file"] for label in labels]
    crashes = list(map(first_crash, paths))
    right = sum(not wrong_fields(*pair) for pair in zip(labels, crashes, strict=True))
    print(f"pastes with every field right: {right} of {len(labels)}")
    for signer in signers:
        merged, pairs, false = pair_counts([label["group"] for label in labels], signer(paths, crashes))
        print(f"{signer.__name__:12} merges {merged} of {pairs} same-bug pairs, and {false} falsely")
    if arguments.buckets:
        paths = sorted(arguments.buckets.glob("*/*"))
        buckets, crashes = [path.parent.name for path in paths], list(map(first_crash, paths))
        print(f"traces with frames: {sum(bool(crash and crash.frames) for crash in crashes)} of {len(paths)}")
        for signer in signers:
            print(
                "{:12} BCubed precision {:.3f}, recall {:.3f}, F {:.3f}".format(
                    signer.__name__, *bcubed(buckets, signer(paths, crashes))
                )
            )
        print(f"related crashes, recall@1: {recall_at_1(buckets, crashes):.3f}")


if __name__ == "__main__":
    main()
