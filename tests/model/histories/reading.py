"""Which steps a protocol calls for, read from its tree with none of the engine's code."""

import re


class Reading:
    """Follows a finished run: its steps that were not left out, and its answers to conditions."""

    def __init__(self, world, run):
        self.nodes, self.run = world.nodes, run
        self.steps = [step for step in run.steps if step.skip_cause != "not_applicable"]
        self.answers = [decision.answer for decision in run.decisions]

    def check(self):
        self.sequence(self.nodes["Main"]["steps"], dict(self.run.params))
        assert (self.steps, self.answers) == ([], [])

    def sequence(self, specs, values):
        taken = {}
        for spec in specs:
            group = spec.get("parallel")
            if group and spec["title"] not in taken:  # a group's conditions come first
                members = [each for each in specs if each.get("parallel") == group]
                taken = {each["title"]: self.holds(each.get("if"), values) for each in members}
            if taken[spec["title"]] if group else self.is_taken(spec, values):
                self.loop(spec, values)

    def is_taken(self, spec, values):
        return _tests_item(spec) or self.holds(spec.get("if"), values)

    def loop(self, spec, values):
        for name, source in spec.get("for_each", {}).items():
            for item in values[source].split(",") if isinstance(source, str) else source:
                if not _tests_item(spec) or self.holds(spec["if"], values | {name: item}):
                    self.body(spec, values | {name: item})
            return
        repeat = spec.get("repeat")
        for _ in range(repeat["max"] if repeat else 1):
            self.body(spec, values)
            if not repeat or self.holds(repeat["until"], values):
                return
        raise AssertionError(f"The run went on though {spec['title']} never ended.")

    def body(self, spec, values):
        if "uses" in spec:
            used = self.nodes[spec["uses"]]
            given = {name: _filled(text, values) for name, text in spec["with"].items()}
            self.sequence(used["steps"] + (used["post_checks"] or []), given)
        elif "one_of" in spec:
            option = next(each for each in spec["one_of"] if self.holds(each.get("if", ""), values))
            self.loop(option, values)
        elif "steps" in spec:
            self.sequence(spec["steps"], values)
        else:
            step = self.steps.pop(0)
            assert step.text == _filled(spec["title"], values)
            values |= step.outputs

    def holds(self, condition, values):
        if condition is None:
            return True
        answer = self.answers.pop(0)
        if name := _value_in(condition):
            assert answer == ((values[name] == "a") == ("is" in condition))
        return answer


def _value_in(condition):
    return isinstance(condition, dict) and condition.get("value")


def _tests_item(spec):
    return _value_in(spec.get("if")) in spec.get("for_each", {})


def _filled(text, values):
    return re.sub(r"{{ (\w+) }}", lambda found: values[found[1]], text)
