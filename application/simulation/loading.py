"""Protocols as a sandbox's catalog needs them, which has no history and no secrets."""

import re
from collections.abc import Callable, Mapping, Sequence

from bythebook.domain.catalog.entries import name_key
from bythebook.domain.documents import Parameter, Protocol, Step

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
