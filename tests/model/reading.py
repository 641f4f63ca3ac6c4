"""Which steps a protocol calls for, read from its tree with none of the engine's code."""

import re

from bythebook.domain.documents import ValueCondition


class Reading:
    """Follows a finished run: its steps that were not left out, and its answers to conditions."""

    def __init__(self, run):
        self.run = run
        self.steps = [s for s in run.step_ids if run.progress_of(s).skip_cause != "not_applicable"]
        self.answers = [ruling.holds for ruling in run.rulings]

    def check(self):
        self.sequence(self.run.protocol.steps, dict(self.run.params))
        assert (self.steps, self.answers) == ([], [])

    def sequence(self, specs, values):
        taken = {}
        for spec in specs:
            if spec.parallel and spec.title not in taken:  # a group's conditions come first
                members = [each for each in specs if each.parallel == spec.parallel]
                taken = {each.title: self.holds(each.if_, values) for each in members}
            if taken[spec.title] if spec.parallel else self.is_taken(spec, values):
                self.loop(spec, values)

    def is_taken(self, spec, values):
        return _tests_item(spec) or self.holds(spec.if_, values)

    def loop(self, spec, values):
        for name, source in spec.for_each.items():
            for item in values[source].split(",") if isinstance(source, str) else source:
                if not _tests_item(spec) or self.holds(spec.if_, values | {name: item}):
                    self.body(spec, values | {name: item})
            return
        for _ in range(spec.repeat.max if spec.repeat else 1):
            self.body(spec, values)
            if not spec.repeat or self.holds(spec.repeat.until, values):
                return
        raise AssertionError(f"The run went on though {spec.title} never ended.")

    def body(self, spec, values):
        if spec.uses:
            used = self.run.used[spec.uses].protocol
            given = {name: _filled(text, values) for name, text in spec.with_.items()}
            self.sequence(used.steps + used.post_checks, given)
        elif spec.one_of:
            option = next(each for each in spec.one_of if self.holds(each.if_ or "", values))
            self.loop(option, values)
        elif spec.steps:
            self.sequence(spec.steps, values)
        else:
            step = self.steps.pop(0)
            assert self.run.title(step) == _filled(spec.title, values)
            values |= self.run.progress_of(step).outputs

    def holds(self, condition, values):
        if condition is None:
            return True
        answer = self.answers.pop(0)
        if isinstance(condition, ValueCondition):
            assert answer == ((values[condition.value] == "a") == bool(condition.is_))
        return answer


def _tests_item(spec):
    return isinstance(spec.if_, ValueCondition) and spec.if_.value in spec.for_each


def _filled(text, values):
    return re.sub(r"{{ (\w+) }}", lambda found: values[found[1]], text)
