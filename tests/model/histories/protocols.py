"""Protocols with every key, nested. Zero bytes give one plain step, which is where they shrink."""

import re
from copy import deepcopy
from dataclasses import dataclass
from itertools import count

from bythebook.testing.dice import Dice

APPROVALS = [
    True,
    {"count": 2},
    {"by": ["ben", "@dba"], "count": 2, "expires": 7200},
    {"pins": ["*.sql"]},
    {"by": ["ben"], "pins": ["*.sql"], "expires": 1800},
]
ENV = {"choices": ["a", "b"]}
WAIT = 600


def label_of(title):
    return title.split()[0]


def values_in(title):
    """A title shows every value that its step can see."""
    return dict(re.findall(r"(\w+)=([\w,]+)", title))


@dataclass(eq=False)
class Node:
    """A step, a heading or a protocol, as it was written."""

    keys: dict
    parent: "Node | None"
    under: str  # the key of its parent that holds it

    def __getitem__(self, key):
        return self.keys.get(key)

    @property
    def label(self):
        return self["name"] or label_of(self["title"])

    @property
    def lineage(self):
        return [self, *(self.parent.lineage if self.parent else ())]

    @property
    def covering(self):
        """It, and the headings whose conditions and locks it is under. A rollback leaves them."""
        is_inside = self.parent and self.under not in ("undo", "on_failure")
        return [self, *(self.parent.covering if is_inside else ())]


def nodes_of(protocols):
    """By label. Each protocol but the first is used in one place, which is its parent."""
    used, nodes = {each["name"]: each for each in protocols}, {}

    def add(keys, parent, under):
        node = Node(keys, parent, under)
        nodes[node.label] = node
        for key in ("steps", "one_of", "post_checks", "on_failure"):
            for inner in keys.get(key, ()):
                add(inner, node, key)
        if node["undo"]:
            add(node["undo"], node, "undo")
        if node["uses"]:
            add(used[node["uses"]], node, "uses")

    add(protocols[0], None, "")
    return nodes


class Author:
    """`names` are the values that a step may use. Its label is in its commands and its tools."""

    def __init__(self, luck):
        self.dice, self.numbers, self.used = Dice(luck), count(1), []

    def protocols(self):
        params = {"env": ENV, "items": {}}
        main = self.protocol("Main", params, ["env"], depth=2)
        locks = self.dice.any([{}, {}, {"locks": "always"}, {"locks": "run"}])
        if locks == {"locks": "run"}:  # a history seldom comes to reject a locked call otherwise
            keys = self.titled([])
            main["steps"].insert(0, keys | {"approval": True, "unlocks": [f"act_{keys['title']}"]})
        return [main | locks | {"exclusive": self.dice.one_in(6)}, *self.used]

    def protocol(self, name, params, names, depth):
        dice, fields = self.dice, {"name": name, "params": params}
        self.lists = ["items"] if "items" in params else []
        fields["steps"] = self.steps(list(names), depth, True, most=1 + depth)
        if dice.one_in(4):  # a history seldom gets far enough to owe several undos otherwise
            fields["steps"][:0] = [self.command() | {"undo": self.command()} for _ in range(2)]
        if dice.one_in(4):
            keys = self.titled([])
            fields["post_checks"] = [keys | dice.any([{"check": f"verify {keys['title']}"}, {}])]
        if dice.one_in(4):
            fields["on_failure"] = [self.step(list(names), 0, False)]
        if dice.one_in(5):
            fields["forbids"] = [f"peek_{name}"]
        return fields | {"strict": dice.one_in(2)}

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
            last = {"if": self.in_words()} if dice.one_in(2) else {}
            keys["one_of"] = [first | {"if": self.condition(names)}, second | last]
        else:
            name, lists = f"Used{next(self.numbers)}", self.lists
            given = name.lower()
            self.used.append(self.protocol(name, {given: {}}, [given], depth))
            self.lists = lists
            keys |= {"uses": name, "with": {given: f"{{{{ {dice.any(names)} }}}}"}}
        if dice.one_in(5):
            keys["unlocks"] = [f"act_{label_of(keys['title'])}"]
        if dice.one_in(6):
            keys["forbids"] = [f"peek_{label_of(keys['title'])}"]
        if forward and dice.one_in(4):
            keys["undo"] = self.plain(before, False)
        return keys

    def plain(self, names, forward):
        dice, keys = self.dice, self.titled(names)
        label = label_of(keys["title"])
        work = dice.any(["person", "person", "run", "run", "run", "call", "call", "wait"])
        if work == "run":
            keys["run"] = dice.mostly([f"work {label}", f'work {label} "$FIELD_TICKET"'])
            options = {
                "retries": 1,
                "timeout": dice.any([60, 0.5]),
                "idempotent": True,
                "role": "ops",
            }
            keys |= {key: value for key, value in options.items() if dice.one_in(4)}
        elif work == "call":
            value = f"{{{{ {dice.any(names)} }}}}"
            with_it = [{"tool": f"act_{label}", "args": {"x": value}}, f"Bash(act_{label} {value})"]
            call = [dice.any([f"act_{label}", f"Bash(act_{label} *)", *with_it])]
            named_under = dice.mostly([("unlocks", "done_by"), ["unlocks"], ["done_by"]])
            keys |= {key: deepcopy(call) for key in named_under}
        if work == "wait" or dice.one_in(12):
            keys["wait"] = WAIT
        if dice.one_in(4):
            keys["approval"] = dice.any(APPROVALS)
        rare = {"check": (f"verify {label}", 4), "wait_for": ("ticket", 10)}
        keys |= {key: value for key, (value, times) in rare.items() if dice.one_in(times)}
        if dice.one_in(10):
            keys["forbids"] = [f"peek_{label_of(keys['title'])}"]
        if forward and dice.one_in(2):
            keys["undo"] = self.step(list(names), dice.one_in(4), False)
        if dice.one_in(4):
            names.append(name := f"o{next(self.numbers)}")
            keys["outputs"] = {name: dice.mostly([{}, {"default": "a"}])}
        return keys

    def command(self):
        keys = self.titled([])
        return keys | {"run": f"work {keys['title']}"}

    def titled(self, names):
        values = (f"{name}={{{{ {name} }}}}" for name in names)
        return {"title": " ".join([f"T{next(self.numbers)}", *values])}

    def maybe_if(self, names):
        return {"if": self.condition(names)} if self.dice.one_in(4) else {}

    def condition(self, names):
        name, key = self.dice.any(names[::-1]), self.dice.any(["is", "is_not"])
        probe = {"check": f"probe C{next(self.numbers)}"}
        return self.dice.any([self.in_words(), probe, {"value": name, key: ["a"]}])

    def in_words(self):
        return f"Is C{next(self.numbers)} so"


def condition_label(text):
    """From a condition in words or its command, or from how the engine shows either."""
    found = re.search(r"\bC\d+\b", str(text))
    return found and found[0]
