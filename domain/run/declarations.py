"""What a run's protocols declare, gathered once so that no command has to walk them."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from bythebook.domain.calls.patterns import are_all_about
from bythebook.domain.documents import CallPattern, Parameter, Protocol
from bythebook.domain.run.instances import UsedProtocol


class Lock(NamedTuple):
    pattern: CallPattern
    source: str  # the text of the `uses` that brought it in


class Declarations(NamedTuple):
    outputs: dict[str, dict[str, Parameter]]  # that each protocol can use, by its source
    fields: tuple[str, ...]  # that some step waits for
    locks: tuple[Lock, ...]
    waits: bool
    needs_watching: bool  # some rule is about the agent's own tool calls
    has_effects: bool  # some command or call may be interrupted
    written_twice: tuple[str, ...]  # the commands and the `uses` that several steps have

    def defaults(self, source: str) -> dict[str, str]:
        specs = self.outputs.get(source, {})
        return {name: spec.default for name, spec in specs.items() if spec.default is not None}


def declared_in(protocol: Protocol, used: Mapping[str, UsedProtocol]) -> Declarations:
    protocols = {"": protocol} | {source: each.protocol for source, each in used.items()}
    steps = {source: list(each.walk()) for source, each in protocols.items()}
    outputs: dict[str, dict[str, Parameter]] = {}

    def outputs_of(source: str) -> dict[str, Parameter]:
        if source not in outputs:
            found = outputs[source] = {}
            for step in steps[source]:
                for name, spec in (outputs_of(step.uses) if step.uses else step.outputs).items():
                    if name not in found or found[name].default is None:
                        found[name] = spec
        return outputs[source]

    everywhere = [(source, step) for source, listed in steps.items() for step in listed]
    texts = Counter(filter(None, (step.run or step.uses for _, step in everywhere)))
    return Declarations(
        {source: found for source in protocols if (found := outputs_of(source))},
        tuple(dict.fromkeys(step.wait_for for _, step in everywhere if step.wait_for)),
        tuple(Lock(pattern, source) for source, step in everywhere for pattern in step.unlocks),
        any(step.wait for _, step in everywhere),
        any(_patterns_in(protocols.values())),
        any(step.run or step.done_by for _, step in everywhere),
        tuple(text for text, count in texts.items() if count > 1),
    )


def can_watch(protocols: Iterable[Protocol], sees: Collection[str]) -> bool:
    """A host that `sees` only some tools watches no run whose rules are about others too."""
    return not sees or are_all_about(_patterns_in(protocols), sees)


def _patterns_in(protocols: Iterable[Protocol]) -> Iterator[CallPattern]:
    for protocol in protocols:
        yield from protocol.forbids
        for step in protocol.walk():
            yield from step.unlocks + step.done_by + step.forbids
        for rule in protocol.rules:
            yield from rule.tool
        for fact in protocol.facts.values():
            yield from fact.from_ + fact.until
