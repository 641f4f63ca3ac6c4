"""What a call's result shows: the steps that it proves, and the facts that it changes."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from bythebook.domain import expressions
from bythebook.domain.calls.call import Call
from bythebook.domain.calls.patterns import compiled
from bythebook.domain.calls.record import CallOutcome
from bythebook.domain.documents import Fact, ToolPattern
from bythebook.domain.expressions import Unevaluable
from bythebook.domain.facts import ENTRY_BYTES, FactChange
from bythebook.domain.guard.book import Proof, Source
from bythebook.domain.guard.reading import caught, would_stay
from bythebook.domain.guard.sight import Sight
from bythebook.domain.text import as_text


class Ending(NamedTuple):
    outcome: CallOutcome
    proves: dict[str, dict[str, str]] = {}  # noqa: RUF012 (each step's outputs)
    unproven: dict[str, str] = {}  # noqa: RUF012 (what is wrong with its result, if anything)
    changes: tuple[FactChange, ...] = ()  # these are for a call that may have had an effect
    after_reset: tuple[str, ...] = ()  # the facts that its line sets back first, and then sets
    goes_on: bool = False  # it was sent to the background, so no check can say that it failed


def read(sight: Sight, outcome: CallOutcome, result: object) -> Ending:
    sight.result = result
    proves, unproven = {}, {}
    for proof in sight.book.runs.proofs if outcome == "ok" else ():
        if compiled(proof.pattern).catches_with(sight.call, proof.values):
            try:
                proves[proof.step] = _outputs(sight, proof)
            except Unevaluable as why:
                unproven[proof.step] = str(why)
    changes = (
        change
        for _, source in sight.sources()
        for name in source.rules.facts
        for change in _changes(sight, source, name, outcome)
    )
    after_reset = (
        sight.fact_ids(source)[name]
        for _, source in (sight.sources() if sight.call.line else ())
        for name, fact in source.rules.facts.items()
        if _resets_first(sight.call, fact, source.values)
    )
    background = sight.call.in_background
    return Ending(outcome, proves, unproven, tuple(changes), tuple(after_reset), background)


def _resets_first(call: Call, fact: Fact, values: dict[str, str] | None) -> bool:
    """As in `sed -i ... && pytest > log`, whose edits are over when its tests have passed."""
    sets, resets = caught(fact.from_, call, values), caught(fact.until, call, values)
    first = min(map(call.place_of, sets), default=-1)
    return call.is_in_turn and not sets & resets and all(call.place_of(p) <= first for p in resets)


def _outputs(sight: Sight, proof: Proof) -> dict[str, str]:
    """Raises `Unevaluable` unless the call proves the step."""
    pattern, call = proof.pattern, sight.call
    if not compiled(pattern).proves(call, proof.values, sight.result):
        wanted = pattern.result if isinstance(pattern, ToolPattern) else {}
        raise Unevaluable(
            f"its result must have {json.dumps(wanted, default=str)}" if wanted else ""
        )
    sight = sight.of_parts(caught([pattern], call, proof.values))
    variables = sight.variables(sight.book.runs.sources[proof.source]) | proof.values
    if isinstance(pattern, ToolPattern) and pattern.if_ and not sight.holds(pattern.if_, variables):
        raise Unevaluable(f"this must hold: {pattern.if_}")
    values = {name: sight.value(text, variables) for name, text in proof.outputs.items()}
    if null := [name for name, value in values.items() if value is None]:
        raise Unevaluable(f"its result has no value for {null[0]}")
    outputs = {name: as_text(value) for name, value in values.items()}
    if any(sight.holds_secret(value) for value in outputs.values()):
        raise Unevaluable("an output would hold a secret")
    return outputs


def _changes(sight: Sight, source: Source, name: str, outcome: CallOutcome) -> Iterator[FactChange]:
    """Where it is not known what the fact now is, it is unset."""
    call, values = sight.call, source.values or {}
    fact, id_ = source.rules.facts[name], sight.fact_ids(source)[name]
    if not (parts := caught(fact.from_, call, values)):
        return
    variables, change = sight.variables(source), FactChange(fact=id_, how="unset")
    is_proven = outcome == "ok" and any(
        compiled(p).proves(call, values, sight.result) for p in fact.from_
    )
    is_proven &= not (name in source.rules.facts_of_commands and call.elsewhere(parts))
    if not is_proven and would_stay(fact, variables.get(name)):
        return
    sight, why = sight.of_parts(parts), ""
    try:
        if outcome == "ok" and fact.if_ and not sight.holds(fact.if_, variables):
            return
    except Unevaluable as error:
        is_proven, why = False, str(error)
    try:
        if fact.key:
            key = _key(sight.value(fact.key, variables))
            change = change.model_copy(update={"key": sight.sealed(key, fact.key)})
        if is_proven:
            value = sight.data if fact.value == "result" else sight.value(fact.value, variables)
            if len(json.dumps(value, default=str)) > ENTRY_BYTES:
                raise Unevaluable("its value is over 64 KiB. Its `value` must keep less")
            kept = sight.sealed(value, fact.value)
            sealed = kept != value or bool(fact.key and change.key != key)
            builds_on = name in expressions.compiled(fact.value).names
            change = FactChange(
                fact=id_, key=change.key, value=kept, builds_on=builds_on, sealed=sealed
            )
    except Unevaluable as error:
        why = str(error)
    yield change.model_copy(update={"why": why}) if why else change


def _key(value: Any) -> str:
    """An expression finds it by the number too."""
    if not isinstance(value, str | int | float) or len(str(value)) > ENTRY_BYTES:
        raise Unevaluable("a fact's key must be a text or a number")
    return as_text(value)
