"""Which layer of `torch.compile` a failure needs: Dynamo, AOTAutograd or Inductor."""

from __future__ import annotations

import os
from typing import Any

from crashtriage.common.markup import code
from crashtriage.model.crash import PythonFrame
from crashtriage.model.enums import Basis, Kind, Owner
from crashtriage.rules.experiments import Change, Lab, Result, RunEnding, after_what_is_known
from crashtriage.signature.stackless import is_installed


def _backend(setting: str, words: str) -> Change:
    return Change(words, lambda result: result.noted("compiled"), patches={"torch_backend": setting})


def compare_backends(lab: Lab) -> None:
    change = _backend("eager", '`backend="eager"`')
    change.if_passes, change.if_same = "The model runs when it is only traced.", "It needs no compiler behind Dynamo."
    change.rules_out = "Inductor"
    eager = lab.attempt(change)
    if eager.passed:
        _compare_with_aot_eager(lab, eager)
    elif eager.ending in (RunEnding.SAME, RunEnding.DIFFERENT):
        _compare_with_no_compile(lab, eager)


def _compare_with_aot_eager(lab: Lab, eager: Result) -> None:
    change = _backend("aot_eager", '`backend="aot_eager"`')
    change.if_passes, change.if_same = "It needs Inductor's code.", "It needs AOTAutograd, and not Inductor."
    change.rules_out = "Inductor"
    aot_eager = lab.attempt(change)
    if lab.confirm(aot_eager):
        seen = "It passes under the eager and `aot_eager` backends, and fails only under Inductor"
        _blame(lab, seen, "Inductor", _way_out(aot_eager, 'backend="aot_eager"'), eager)
    elif not aot_eager.passed and lab.confirm(eager):
        way_out = _way_out(eager, 'backend="eager"')
        if aot_eager.same:
            _blame(lab, "It passes under the eager backend, and fails under `aot_eager`", "AOTAutograd", way_out, eager)
        else:
            summary = "It passes under the eager backend, and does not under `aot_eager` or Inductor."
            lab.conclude(summary, lab.owner, way_out=way_out)


def _compare_with_no_compile(lab: Lab, eager: Result) -> None:
    change = _backend("none", "no `torch.compile`")
    change.if_passes, change.if_same = "It needs Dynamo's tracing.", "It has nothing to do with compiling."
    change.rules_out = "`torch.compile`"
    plain = lab.attempt(change)
    if eager.same and lab.confirm(plain):
        seen = "It passes without `torch.compile`, and fails even under the eager backend"
        _blame(lab, seen, "Dynamo", _way_out(plain, "disable=True"), eager)
    elif plain.ending is RunEnding.DIFFERENT and plain.row.outcome == eager.row.outcome:
        _blame_the_program(lab, plain)


def _blame_the_program(lab: Lab, plain: Result) -> None:
    """Compiled code leaves out checks that PyTorch's own operators make, so their failure is the one to read."""
    how = plain.row.outcome.partition(", ")[2]
    plain.row.shows = "The program does not work without the compiler either."
    if lab.owner:
        return
    cause = plain.case.diagnosis.cause if plain.case else None
    summary = f"The program also fails without `torch.compile`, in eager mode: {how}."
    owner = None
    if cause and cause.owner and cause.basis is not Basis.SUSPECTED:
        summary, owner = f"{summary} {cause.summary}", cause.owner
    elif plain.case is None or plain.case.crash.kind == Kind.EXCEPTION:
        owner = Owner.USER  # an ordinary error
    lab.conclude(summary, owner, ["Mend that failure first. To see it: `TORCHDYNAMO_DISABLE=1 {command}`"])


def _way_out(result: Result, option: str) -> str:
    calls = result.noted("call")
    places = dict.fromkeys(os.path.basename(call["caller"]) for call in calls if call["caller"])
    where = f" at {code(', '.join(places))}" if places else ""
    tuning = " and ".join(dict.fromkeys(f"`{name}`" for call in calls for name in call["tuned"]))
    instead = f" in place of {tuning}" if tuning and option.startswith("backend") else ""
    return f"Pass `{option}` to `torch.compile`{where}{instead}, which was run and passes."


def _blame(lab: Lab, seen: str, layer: str, way_out: str, eager: Result) -> None:
    """That only the compiler fails does not yet make it the compiler's bug."""
    if lab.owner:
        lab.conclude(after_what_is_known(lab, f"{seen}."), lab.owner, way_out=way_out)
        return
    operators = list(dict.fromkeys(name for names in eager.noted("custom_operators") for name in names))
    if not operators:
        lab.conclude(f"{seen}, so it is a bug in {layer}.", Owner.UPSTREAM, way_out=way_out)
        return
    opcheck = f"Test {code(', '.join(operators))} with `torch.library.opcheck`."
    summary = f"{seen}: it is a bug in {layer}, or a custom operator does not do what it declares."
    lab.conclude(summary, None, [opcheck], way_out)
    if wrong := _find_a_wrong_fake(lab):
        _blame_the_fake(lab, wrong, way_out)


def _find_a_wrong_fake(lab: Lab) -> dict[str, Any] | None:
    change = Change("custom operators compared with their fakes", lambda result: result.noted("checked"))
    change.patches, change.only_observes = {"torch_backend": "check_fakes"}, True
    change.if_passes = "Their results have the types, shapes and strides that their fakes promise."
    result = lab.attempt(change)
    for wrong in result.noted("wrong_fake")[:1]:
        result.row.outcome, result.row.shows = _mismatch(wrong), "The fake is wrong."
        return dict(wrong)
    return None


def _mismatch(wrong: dict[str, Any]) -> str:
    returns = f"{code(wrong['operator'])} returns the {wrong['aspect']} {code(wrong['real'])}"
    return f"{returns}, but its fake says {code(wrong['fake'])}"


def _blame_the_fake(lab: Lab, wrong: dict[str, Any], way_out: str) -> None:
    summary = f"The custom operator {_mismatch(wrong)}; eager mode passes because only the compiler believes the fake."
    place = wrong["place"] or ""
    if is_installed(PythonFrame(place, None, "")):
        lab.conclude(summary, None, [f"Report it to the authors of {code(place)}."], way_out)
        return
    where = f" at {code(os.path.basename(place))}" if place else ""
    lab.conclude(summary, Owner.USER, [f"Make the fake{where} agree with the operator."], way_out)
