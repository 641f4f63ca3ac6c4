"""Protocols with every key, nested. Zero bytes give one plain step, which is where they shrink."""

from itertools import count

from bythebook.domain.documents import Protocol
from bythebook.testing.dice import Dice

APPROVALS = [
    True,
    {"count": 2},
    {"by": ["ben", "@dba"], "count": 2, "expires": 7200},
    {"pins": ["*.sql"]},
    {"by": ["ben"], "pins": ["*.sql"], "expires": 1800},
]
ENV = {"choices": ["a", "b"]}


class Author:
    """`names` are the values that a step may use. Each title and each tool is one step's own."""

    def __init__(self, luck):
        self.dice, self.numbers, self.used = Dice(luck), count(1), []

    def protocols(self):
        params = {"env": ENV, "items": {}}
        main = self.protocol("Main", params, ["env"], depth=2)
        always = {"locks": "always"} if self.dice.one_in(4) else {}
        return [Protocol(**main, **always, exclusive=self.dice.one_in(6)), *self.used]

    def protocol(self, name, params, names, depth):
        dice, fields = self.dice, {"kind": "protocol", "name": name, "params": params}
        self.lists = ["items"] if "items" in params else []
        fields["steps"] = self.steps(list(names), depth, True, most=1 + depth)
        if dice.one_in(4):
            fields["post_checks"] = [self.titled([]) | dice.any([{"check": "verify"}, {}])]
        if dice.one_in(4):
            fields["on_failure"] = [self.step(list(names), 0, False)]
        if dice.one_in(5):
            fields["forbids"] = [f"danger{next(self.numbers)}"]
        return fields | {"strict": dice.one_in(3)}

    def steps(self, names, depth, forward, most=2):
        found = []
        for _ in range(self.dice.any(range(1, most + 1))):
            if self.dice.one_in(7):
                group = {"parallel": f"g{next(self.numbers)}"}
                members = [self.plain(list(names), forward) | group for _ in range(2)]
                found += [each | self.maybe_if(names) for each in members]
            else:
                found.append(self.step(names, depth, forward))
        return found

    def step(self, names, depth, forward, is_option=False):
        """It adds to `names` the outputs that it is sure to give."""
        dice, inside = self.dice, list(names)
        condition = {} if is_option else self.maybe_if(names)
        loop = dice.any([None] * 5 + ["for_each", "repeat"])
        keys = {}
        if loop == "for_each":
            inside.append(variable := f"v{next(self.numbers)}")
            outputs = [name for name in names if name.startswith("o")]
            keys["for_each"] = {variable: dice.any([["a", "b"], *self.lists, *outputs])}
            if not is_option and dice.one_in(4):
                condition = {"if": {"value": variable, "is": ["a"]}}
        is_heading = depth and dice.one_in(3)
        keys |= (
            self.heading(inside, depth - 1, forward) if is_heading else self.plain(inside, forward)
        )
        if loop == "repeat":
            keys["repeat"] = {"until": self.condition(inside), "max": dice.any([1, 2])}
        if not (condition or loop):
            names[:] = inside
        return keys | condition

    def heading(self, names, depth, forward):
        dice, keys, before = self.dice, self.titled(names), list(names)
        kind = dice.any(["steps", "one_of", "uses" if forward else "steps"])
        if kind == "steps":
            keys["steps"] = self.steps(names, depth, forward)
        elif kind == "one_of":
            first, second = (self.step(list(names), depth, forward, True) for _ in range(2))
            last = {"if": "It is the last way"} if dice.one_in(2) else {}
            keys["one_of"] = [first | {"if": self.condition(names)}, second | last]
        else:
            name, lists = f"Used{next(self.numbers)}", self.lists
            self.used.append(Protocol(**self.protocol(name, {"given": {}}, ["given"], depth)))
            self.lists = lists
            keys |= {"uses": name, "with": {"given": f"{{{{ {dice.any(names)} }}}}"}}
        if dice.one_in(5):
            keys["unlocks"] = [self.call(before)]
        if dice.one_in(6):
            keys["forbids"] = [f"peek{next(self.numbers)}"]
        if forward and dice.one_in(4):
            keys["undo"] = self.plain(before, False)
        return keys

    def plain(self, names, forward):
        dice, keys = self.dice, self.titled(names)
        work = dice.any(["person", "run", "run", "run", "call", "call", "wait"])
        if work == "run":
            keys["run"] = dice.mostly(["work", 'work "$FIELD_TICKET"'])
            options = {
                "retries": 1,
                "timeout": dice.any([60, 0.5]),
                "idempotent": True,
                "role": "ops",
            }
            keys |= {key: value for key, value in options.items() if dice.one_in(4)}
        elif work == "call":
            call = [self.call(names)]
            keys |= dict.fromkeys(
                dice.mostly([("unlocks", "done_by"), ["unlocks"], ["done_by"]]), call
            )
        if work == "wait" or dice.one_in(12):
            keys["wait"] = 600
        if dice.one_in(4):
            keys["approval"] = dice.any(APPROVALS)
        rare = {"check": ("verify", 4), "wait_for": ("ticket", 10)}
        keys |= {key: value for key, (value, times) in rare.items() if dice.one_in(times)}
        if dice.one_in(10):
            keys["forbids"] = [f"peek{next(self.numbers)}"]
        if forward and dice.one_in(2):
            keys["undo"] = self.step(list(names), dice.one_in(4), False)
        if dice.one_in(4):
            names.append(name := f"o{next(self.numbers)}")
            keys["outputs"] = {name: dice.mostly([{}, {"default": "a"}])}
        return keys

    def titled(self, names):
        value = f" {{{{ {self.dice.any(names[::-1])} }}}}" if names and self.dice.one_in(2) else ""
        return {"title": f"T{next(self.numbers)}{value}"}

    def call(self, names):
        tool, value = f"act{next(self.numbers)}", f"{{{{ {names[-1]} }}}}"
        with_result = {"tool": tool, "args": {"id": value}}
        return self.dice.any([tool, with_result, f"Bash({tool} *)"])

    def maybe_if(self, names):
        return {"if": self.condition(names)} if self.dice.one_in(4) else {}

    def condition(self, names):
        name, key = self.dice.any(names[::-1]), self.dice.any(["is", "is_not"])
        return self.dice.any(["It is so", {"check": "probe"}, {"value": name, key: ["a"]}])
