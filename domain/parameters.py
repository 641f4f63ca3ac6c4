"""The values that a run is started with. The agent picks them, so they are checked."""

import re
from collections.abc import Mapping

from bythebook.domain import limits, patterns
from bythebook.domain.documents import Parameter, Protocol
from bythebook.domain.errors import Refused
from bythebook.domain.text import one_line


def variable(name: str) -> str:
    """The environment variable through which a command reads a parameter."""
    return f"PARAM_{name.upper()}"


def field_variable(name: str) -> str:
    return "FIELD_" + re.sub(r"\W", "_", name).upper()


def bind(protocol: Protocol, given: Mapping[str, object]) -> dict[str, str]:
    """A value for every parameter but the secret ones, which are never stored."""
    for name in given:
        if name not in protocol.params:
            known = ", ".join(protocol.params) or "none"
            raise _invalid(f"There is no parameter {name!r:.80}. The parameters are: {known}.")
        if protocol.params[name].secret:
            raise _invalid(
                f"{name} is secret, so it cannot be passed in. Set ${variable(name)} in the "
                "engine's environment."
            )
    public = {name: spec for name, spec in protocol.params.items() if not spec.secret}
    missing = [
        _asked_for(name, spec)
        for name, spec in public.items()
        if spec.default is None and name not in given
    ]
    if missing:
        raise _invalid(f"Give a value for these required parameters: {'; '.join(missing)}.")
    return {
        name: checked(name, spec, given[name]) if name in given else spec.default or ""
        for name, spec in public.items()
    }


def secrets(params: Mapping[str, Parameter], environment: Mapping[str, str]) -> dict[str, str]:
    """The secret parameters' values, by name."""
    found = {}
    for name, spec in params.items():
        if spec.secret:
            if not environment.get(variable(name)):
                raise Refused(
                    "secret_missing",
                    f"The secret parameter {name} is not set. Set ${variable(name)} in the "
                    "engine's environment.",
                )
            found[name] = checked(name, spec, environment[variable(name)])
    return found


def as_text(name: str, given: object) -> str:
    if isinstance(given, int):  # models send 30 and true as readily as "30" and "true"
        given = str(given).lower()
    return limits.note(given, f"parameter {name}")


def checked(name: str, spec: Parameter, given: object) -> str:
    value = as_text(name, given)
    if "\0" in value:
        raise _invalid(f"{name} holds a NUL character, which no command can be given.")
    if spec.choices and value not in spec.choices:
        raise _invalid(f"{name} must be one of: {', '.join(spec.choices)}.")
    try:
        if spec.pattern is not None and not patterns.matches(spec.pattern, value):
            raise _invalid(f"{name} must match the pattern {spec.pattern}")
    except TimeoutError:
        raise _invalid(
            f"{name} took over {patterns.SECONDS} s to test against the pattern {spec.pattern} "
            "and was given up on. Use a shorter value, or have the pattern made simpler."
        ) from None
    vouched_for = spec.pattern is not None or spec.choices or spec.secret or value == spec.default
    is_observed_number = spec.from_ and value[1:2].isdecimal()
    if value.startswith("-") and not (vouched_for or is_observed_number):
        raise _invalid(
            f"{name} starts with '-', which a command would read as an option. Use another "
            "value, or give the parameter a pattern that allows it."
        )
    return value


def _asked_for(name: str, spec: Parameter) -> str:
    choices = f"one of: {', '.join(spec.choices)}" if spec.choices else ""
    about = "; ".join(one_line(each, 80) for each in (spec.description, choices) if each)
    return f"{name} ({about})" if about else name


def _invalid(message: str) -> Refused:
    return Refused("invalid_parameter", message)
