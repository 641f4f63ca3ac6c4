"""Made-up values and tool calls, and protocols loosened so that a sandbox can run them."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from bythebook.domain.calls.patterns import spelled_out
from bythebook.domain.catalog.entries import name_key
from bythebook.domain.documents import (
    PLACEHOLDER,
    CallPattern,
    Parameter,
    Protocol,
    Step,
    ValueCondition,
)


class SampleCall(NamedTuple):
    tool: str
    args: dict[str, Any]
    result: dict[str, Any]


def sample_call(pattern: CallPattern, values: Mapping[str, str]) -> SampleCall:
    """A call that the pattern matches."""

    def filled(given: Any) -> Any:
        if isinstance(given, Mapping):
            return {key: filled(each) for key, each in given.items()}
        if isinstance(given, list | tuple):
            return list(map(filled, given))
        if isinstance(given, str):
            return PLACEHOLDER.sub(lambda m: values.get(m[1], "x"), re.sub(r"\*+", "x", given))
        return given

    wanted = spelled_out(pattern)
    return SampleCall(filled(wanted.tool), filled(wanted.args), filled(wanted.result))


class Samples:
    """For each parameter and output, values that between them take every branch that tests it."""

    def __init__(self, protocols: Iterable[Protocol]) -> None:
        steps = [step for protocol in protocols for step in protocol.walk()]
        self._sources: dict[str, list[str]] = {}  # the names that each takes its value from
        self._lists: dict[str, str] = {}  # the loop variable of each value that is a list
        for step in steps:
            for variable, source in step.for_each.items():
                if isinstance(source, str):
                    self._sources.setdefault(variable, []).append(source)
            for name, text in step.with_.items():
                self._sources.setdefault(name, []).extend(PLACEHOLDER.findall(text))
        for step in steps:
            for variable, source in step.for_each.items():
                if isinstance(source, str):
                    self._lists |= dict.fromkeys(self.origins(source), variable)
        self._endings = [step.repeat.until for step in steps if step.repeat]
        self._conditions = [*self._endings, *(step.if_ for step in steps)]

    def origins(self, name: str) -> list[str]:
        """The name, and those that its value comes from through `for_each` or `with`."""
        found = [name]
        for each in found:
            found += [source for source in self._sources.get(each, ()) if source not in found]
        return found

    def values(self, name: str, spec: Parameter) -> list[str]:
        """The first is the usual one: it ends the loops that wait for it, or is the default."""
        variable = self._lists.get(name)
        made_up = f"{variable}-1,{variable}-2" if variable else f"some-{name}"
        tested = [v for each in self._about(name, self._conditions) for v in each.is_ + each.is_not]
        found = [*filter(None, [spec.default]), *(spec.choices or [made_up, *tested])]
        endings = list(self._about(name, self._endings))
        return sorted(dict.fromkeys(found), key=lambda v: not all(e.holds_for(v) for e in endings))

    def _about(self, name: str, conditions: Iterable[object]) -> Iterator[ValueCondition]:
        for each in conditions:
            if isinstance(each, ValueCondition) and name in self.origins(each.value):
                yield each


_VERSION = re.compile(r"@([0-9]+)$")


def without_versions(protocols: Sequence[Protocol]) -> list[Protocol]:
    """Each `uses: Name@3` gets a protocol of its own: the one so named, or else Name."""

    def plain(text: str) -> str:
        return _VERSION.sub(r" (version \1)", text)

    main, *others = protocols
    by_name = {name_key(each.name): each for each in others}
    texts = dict.fromkeys(step.uses for each in protocols for step in each.walk() if step.uses)
    used = [
        found.model_copy(update={"name": plain(text)})
        for text in texts
        if (found := by_name.get(name_key(text)) or by_name.get(name_key(_VERSION.sub("", text))))
    ]
    return [_changed(each, lambda s: {"uses": s.uses and plain(s.uses)}) for each in (main, *used)]


def for_made_up_values(protocol: Protocol) -> Protocol:
    """The same protocol, but that a value need match no pattern and no secret need be set."""

    def loosened(specs: Mapping[str, Parameter]) -> dict[str, Parameter]:
        return {
            name: Parameter(default="[secret]")
            if spec.secret
            else spec.model_copy(update={"pattern": spec.pattern and "(?s).*"})
            for name, spec in specs.items()
        }

    protocol = _changed(protocol, lambda step: {"outputs": loosened(step.outputs)})
    return protocol.model_copy(update={"params": loosened(protocol.params)})


def _changed(protocol: Protocol, change: Callable[[Step], Mapping[str, object]]) -> Protocol:
    def copy(step: Step) -> Step:
        inside = {key: tuple(map(copy, getattr(step, key))) for key in ("steps", "one_of")}
        undo = step.undo and copy(step.undo)
        return step.model_copy(update={**inside, "undo": undo, **change(step)})

    lists = {key: tuple(map(copy, getattr(protocol, key))) for key in ("steps", "on_failure")}
    return protocol.model_copy(update=lists)
