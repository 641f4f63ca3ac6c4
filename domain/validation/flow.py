"""Follows every path through a protocol, for values used before they are set, and dead branches."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from bythebook.domain.documents import Condition, Parameter, Protocol, Step, ValueCondition
from bythebook.domain.validation import references
from bythebook.domain.validation.facts import (
    Facts,
    Given,
    Subject,
    Values,
    allowed_by,
    is_possible,
    narrowed,
    uncertain,
)
from bythebook.domain.validation.finding import Finding, KeyPath, is_rollback, located_steps
from bythebook.domain.validation.references import GO_TEMPLATE_WORDS, Reference
from bythebook.domain.validation.size import Used
from bythebook.domain.validation.steps import misfits
from bythebook.domain.validation.values import Name, Names, declared

_ANY = "*"  # stands for the outputs of a used protocol that is not at hand
_YES = Values(frozenset(["yes"]))


class _Place(NamedTuple):
    facts: Facts
    loops: Mapping[str, Subject]  # the loop variables in scope


class Flow:
    """The analysis of one protocol, whose `size` has been found to be within the limits."""

    def __init__(self, protocol: Protocol, used: Used, flows: dict[str, "Flow"]) -> None:
        """`flows` holds the analyses of used protocols, so that each is made once."""
        self.findings: list[Finding] = []
        self._used, self._flows = used, flows
        self._names = Names()
        self._given = Given()
        self._closing: list[tuple[str, Facts]] = []  # given when the current group has closed
        self._in_doubt = False
        self._warned_of: set[str] = set()
        self._outputs: dict[str, Name] = {}  # those that whoever uses the protocol sees
        self._rolls_back = False
        self._declare(protocol)

        start = _Place({}, {})
        self._require(references.at_start(protocol), start)
        self._sequence(protocol.steps, ("steps",), start)
        self._sequence(protocol.post_checks, ("post_checks",), start)
        self._always_gives = [name for name in self._given if self._given.has(name, {})]
        self._given = Given()  # a run can fail before its first step
        self._sequence(protocol.on_failure, ("on_failure",), start)

    @property
    def visible(self) -> list[str] | None:
        """The values that an expression may name, or None if a used protocol may give any."""
        return None if self._in_doubt else [name.text for name in self._names if not name.secret]

    def _declare(self, protocol: Protocol) -> None:
        for text, spec in protocol.params.items():
            self.findings += self._names.add(declared(text, "a parameter", spec), ("params", text))
        for at, step in located_steps(protocol):
            for text in step.for_each:
                name = declared(text, "a loop variable", Parameter())
                self.findings += self._names.add(name, (*at, "for_each", text))
            for here, name in self._outputs_of(step, at):
                self.findings += self._names.add(name, here)
                if not is_rollback(at):
                    self._outputs[name.text] = self._names.find(name.text) or name
            self._rolls_back |= is_rollback(at)

    def _outputs_of(self, step: Step, at: KeyPath) -> Iterator[tuple[KeyPath, Name]]:
        for text, spec in step.outputs.items():
            yield (*at, "outputs", text), declared(text, "an output", spec)
        if not step.uses or (document := self._used.get(step.uses)) is None:
            return
        self.findings += misfits(step, document, at)
        if not isinstance(document, Protocol):
            return
        if step.uses not in self._flows:
            self._flows[step.uses] = Flow(document, self._used, self._flows)
        inner, here = self._flows[step.uses], (*at, "uses")
        if fault := next((f for f in inner.findings if f.severity != "warning"), None):
            self.findings.append(replace(fault, at=here, cause=f'In "{step.uses}": {fault.cause}'))
        if inner._rolls_back and is_rollback(at):
            cause = f'"{step.uses}" has an `undo` or `on_failure`, and a rollback is never undone'
            self._refuse(here, cause, "Use a protocol that has neither.")
        self._rolls_back |= inner._rolls_back
        yield from ((here, replace(name)) for name in inner._outputs.values())

    def _sequence(self, steps: Sequence[Step], at: KeyPath, place: _Place) -> None:
        for _, group in groupby(enumerate(steps), lambda each: each[1].parallel or each[0]):
            givers: dict[str, int] = {}
            for number, step in group:
                self._step(step, (*at, number), place)
                for name in (
                    name for name in step.outputs if givers.setdefault(name, number) != number
                ):
                    cause = f"Two steps of the parallel group `{step.parallel}` give `{name}`"
                    self._refuse((*at, number, "outputs", name), cause, "Rename one.")
            self._close()

    def _close(self) -> None:
        for name, facts in self._closing:
            self._given.add(name, facts)
        self._closing = []

    def _step(self, step: Step, at: KeyPath, place: _Place) -> None:
        if references.tests_each_item(step):
            self._body(step, at, self._enter_if(step, at, self._enter_loop(step, at, place)))
        else:
            self._body(step, at, self._enter_loop(step, at, self._enter_if(step, at, place)))

    def _body(self, step: Step, at: KeyPath, place: _Place) -> None:
        self._require(references.before_step(step, at), place)
        # A parallel sibling may not use this step's outputs, but its own check and undo may.
        own = place._replace(facts=uncertain(place.facts, (*at, "outputs")))
        for name in step.outputs:
            self._given.add(name, own.facts)
        if step.undo:  # a heading can fail before the steps inside it have given anything
            self._undo(step.undo, (*at, "undo"), own)
        self._sequence(step.steps, (*at, "steps"), place)
        self._one_of(step.one_of, (*at, "one_of"), place)
        if step.uses:
            self._use(step.uses, place)
        self._require(references.in_check(step, at), own)
        if step.repeat:
            self._branch(step.repeat.until, (*at, "repeat", "until"), own, (*at, "repeat"), own)
        self._closing += [(name, place.facts) for name in step.outputs]

    def _undo(self, undo: Step, at: KeyPath, place: _Place) -> None:
        closing, self._closing = self._closing, []
        self._step(undo, at, place._replace(facts=uncertain(place.facts, at)))
        self._closing = closing

    def _use(self, text: str, place: _Place) -> None:
        inner = self._flows.get(text)
        for name in inner._always_gives if inner else [_ANY]:
            self._given.add(name, place.facts)
        self._in_doubt |= inner is None or inner._in_doubt

    def _one_of(self, options: Sequence[Step], at: KeyPath, place: _Place) -> None:
        """The run is held until one is taken, so what all of them give is given."""
        common = {name for option in options for name in self._may_give(option)}
        untaken = place  # where no earlier option's condition holds
        for number, option in enumerate(options):
            here, inside = (*at, number), untaken
            if number and options[number - 1].if_ is None:
                cause = "This option is never taken, as the one before it has no `if`"
                self._refuse(here, cause, "Give an `if` to every option but the last.")
            elif option.if_ is not None:
                inside, untaken = self._branch(option.if_, (*here, "if"), untaken, at, place)
            elif is_possible(place.facts) and not is_possible(untaken.facts):
                cause = "This option is never taken, as those before it cover every value"
                self._refuse(here, cause, "Remove it, or remove the `if` before it.")
            self._body(option, here, self._enter_loop(option, here, inside))
            self._close()
            common = {name for name in common if self._is_given(name, inside.facts)}
        for name in common:
            self._given.add(name, place.facts)

    def _may_give(self, step: Step) -> Iterator[str]:
        for each in step.walk():
            yield from each.outputs
            if each.uses:
                yield _ANY
                yield from self._flows[each.uses]._outputs if each.uses in self._flows else ()

    def _enter_if(self, step: Step, at: KeyPath, place: _Place) -> _Place:
        if step.if_ is None:
            return place
        return self._branch(step.if_, (*at, "if"), place, at, place)[0]

    def _branch(
        self, condition: Condition, at: KeyPath, place: _Place, moment: KeyPath, around: _Place
    ) -> tuple[_Place, _Place]:
        """Where the condition holds, and where it does not.

        Tests of one `moment` see the same world, as the options of a `one_of` do.
        """
        self._require(references.in_condition(condition, at), place)
        subject, values = Subject((moment, condition), frozenset(["yes", "no"])), _YES
        strays = []
        if isinstance(condition, ValueCondition):
            subject, values = self._subject(condition.value, around, moment), allowed_by(condition)
            strays = [v for v in sorted(values.listed) if v not in subject.choices]
        if strays and subject.choices:
            fix = f"The choices are: {', '.join(sorted(subject.choices))}."
            self._refuse(at, f"The value that this tests is never {strays[0]!r}", fix)
        elif values and not subject.values(place.facts) & values and is_possible(around.facts):
            cause = "This never holds, given the conditions around and before it, and any choices"
            self._refuse(at, cause, "Change a condition, or remove what is never done.")
        yes, no = (narrowed(place.facts, subject, each) for each in (values, ~values))
        return place._replace(facts=yes), place._replace(facts=no)

    def _enter_loop(self, step: Step, at: KeyPath, place: _Place) -> _Place:
        self._require(references.in_source(step, at), place)
        for text, source in step.for_each.items():
            here = (*at, "for_each", text)
            if text in place.loops:
                cause = f"`{text}` is the variable of a loop around this one too"
                self._refuse(here, cause, "Rename one.")
            if isinstance(source, str):  # a value may have no items
                place = _Place(
                    uncertain(place.facts, here[:-1]), {**place.loops, text: Subject(here)}
                )
            else:
                place = place._replace(
                    loops={**place.loops, text: Subject(here, frozenset(source))}
                )
        return place

    def _subject(self, text: str, place: _Place, moment: KeyPath) -> Subject:
        """Of a value that may still change, one test says nothing about a later one."""
        name = self._names.find(text) or Name(text, "an output", frozenset())
        is_settled = name.kind == "a parameter" or (
            not name.changes and self._given.has(text, place.facts)
        )
        return place.loops.get(text) or Subject(
            text if is_settled else (moment, text), name.choices
        )

    def _is_given(self, text: str, facts: Facts) -> bool:
        return self._given.has(text, facts) or self._given.has(_ANY, facts)

    def _require(self, uses: Iterable[Reference], place: _Place) -> None:
        for use in uses:
            name = self._names.find(use.name)
            if name is None or not use.is_to(name.text):
                self._undeclared(use, name)
            elif name.secret and use.how == "rule":
                cause = f"`{name.text}` is secret, so only a command can read it"
                self._refuse(use.at, cause, f'Use "$PARAM_{name.text.upper()}" in a command.')
            elif name.kind == "a loop variable" and name.text not in place.loops:
                cause = f"`{name.text}` is set only inside its `for_each`"
                self._refuse(use.at, cause, "Move this inside the loop.")
            elif name.may_be_unset and not self._is_given(name.text, place.facts):
                cause = f"The output `{name.text}` may be unset here"
                self._refuse(use.at, cause, _how_to_set(use.at))

    def _undeclared(self, use: Reference, like: Name | None) -> None:
        if use.how in ("word", "name") or (self._in_doubt and like is None):
            return
        fix = f"Declare `{use.name.lower() if use.in_command else use.name}` under `params`."
        if use.how == "rule":
            cause = f"There is no parameter, output or loop variable `{use.name}`"
            self._refuse(use.at, cause, f"Write `{like.text}`." if like else fix)
        elif use.how == "variable":
            fix = f"Write $PARAM_{use.name.upper()}." if like else fix
            self._warn(use.at, f"$PARAM_{use.name} is undeclared", fix)
        elif use.name not in GO_TEMPLATE_WORDS and use.name not in self._warned_of:
            self._warned_of.add(use.name)
            stays = f"so {{{{ {use.name} }}}} stays as it is"
            self._warn(use.at, f"The parameter `{use.name}` is undeclared, {stays}", fix)

    def _refuse(self, at: KeyPath, cause: str, fix: str) -> None:
        self.findings.append(Finding(at, cause, fix))

    def _warn(self, at: KeyPath, cause: str, fix: str) -> None:
        self.findings.append(Finding(at, cause, fix, "warning"))


def _how_to_set(at: KeyPath) -> str:
    if at[0] == "on_failure":
        return "A run can fail before it is given, so give it a `default`, or use it in an `undo`."
    if "undo" in at:
        return "Give it a `default`, or put the `undo` on the step that gives it or a later one."
    if at[0] not in ("steps", "post_checks"):
        return "This is needed when the run starts, so give it a `default`, or move it to a step."
    return "Give it a `default`, or have an earlier step give it on every path to here."
