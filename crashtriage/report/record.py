"""A case laid out flat, for Python programs and for JSON."""

from dataclasses import astuple, replace
from typing import Any

import msgspec

from crashtriage.common.markup import plain
from crashtriage.diagnosis.sentences import with_commands
from crashtriage.model.case import Case
from crashtriage.model.crash import Experiment
from crashtriage.model.record import Record


def as_record(case: Case) -> Record:
    verdict, diagnosis = case.verdict, case.diagnosis
    record = Record(
        **vars(case.crash),
        **vars(case.history),
        signature=verdict.signature,
        basis=verdict.basis,
        component=verdict.component,
        blame=verdict.blame,
        cause=replace(diagnosis.cause, summary=plain(diagnosis.cause.summary)),
        next_steps=with_commands(diagnosis.steps, case.crash),
        known=diagnosis.known,
        related=case.related,
        fates=verdict.fates,
    )
    record.activity = replace(record.activity, phase=verdict.phase)
    record.experiments = [Experiment(*map(plain, astuple(row))) for row in record.experiments]
    return record


def as_json(case: Case, explain: bool = False) -> dict[str, Any]:
    record = as_record(case)
    if not explain:
        record.fates = []
    fields: dict[str, Any] = msgspec.to_builtins(record)
    del fields["environment"]["private_names"]
    del fields["finding"]  # it is in `cause` and `next_steps`
    if not explain:
        del fields["fates"]
    return fields
