"""Our own format: everything is in the front matter, and an unknown key is refused."""

from functools import partial

from bythebook.adapters.formats.fields import FieldReader, Fields, nearest, resembles
from bythebook.adapters.formats.header import Header
from bythebook.adapters.formats.nodes import QUOTE_IT, Node, Tree
from bythebook.adapters.formats.problems import Report, excerpt
from bythebook.domain import limits, validation
from bythebook.domain.documents import Parameter, Protocol, Skill, Step
from bythebook.domain.validation import FALLBACK_KEYS, KeyPath

_KINDS = ("protocol", "skill")
_PROTOCOL_ONLY = ("steps", "post_checks", *FALLBACK_KEYS)


def claims(header: Header) -> bool:
    """Even with a mistyped key, so that a protocol is never taken for advice."""
    if header.tree is None and not header.keys:
        return True  # nothing in it can be read, so let its syntax error be the answer
    if "steps" in header.keys or any(resembles(key, _PROTOCOL_ONLY) for key in header.keys[:100]):
        return True
    kind = header.text("kind") or "?"
    # A skill binds nobody, so one with broken YAML is left to the lenient reader.
    return resembles(kind, _KINDS) and not (kind == "skill" and header.tree is None)


def read(tree: Tree, body: str, report: Report) -> Skill | Protocol:
    return _OwnFormat(tree, report).document(body.strip("\n"))


class _OwnFormat(Fields):
    def __init__(self, tree: Tree, report: Report) -> None:
        super().__init__(tree, report)
        self.skill_keys: dict[str, FieldReader] = {
            **dict.fromkeys(("kind", "name", "area"), self.text),
            "description": self.prose,
            **dict.fromkeys(("triggers", "tags"), self.texts),
        }
        self.protocol_keys: dict[str, FieldReader] = {
            **self.skill_keys,
            "params": self._parameters,
            "preconditions": self.texts,
            **dict.fromkeys(("steps", "post_checks"), self._steps),
            **dict.fromkeys(FALLBACK_KEYS, self.text),
            "exclusive": self.boolean,
        }
        self.step_keys: dict[str, FieldReader] = {
            "title": self.text,
            "description": self.prose,
            **dict.fromkeys(("run", "check"), self.command),
            **dict.fromkeys(("approval", "idempotent"), self.boolean),
            "retries": self.count,
            "timeout": self.duration,
            **dict.fromkeys(("parallel", "role", "wait_for"), self.text),
        }
        self.parameter_keys: dict[str, FieldReader] = {
            "description": self.prose,
            **dict.fromkeys(("default", "pattern"), self._given),
            "choices": partial(self.items, read=self.exact),
            "secret": self.boolean,
        }

    def document(self, body: str) -> Skill | Protocol:
        root = self.tree.root
        for line, text in self.tree.swallowed:
            self.report.error(line, f"YAML drops the `{excerpt(text)}` that starts this", QUOTE_IT)
        kind = self._kind()
        values = self.mapping(root, (), self.skill_keys if kind == "skill" else self.protocol_keys)
        if "name" not in values:
            self.report.error(root.line, f"The {kind} has no `name`", "Add `name: ...`.")
        self.report.raise_errors()
        values |= {"kind": kind, "body": body}
        if kind == "skill":
            return Skill(**values)
        return Protocol(**{"steps": (), **values})

    def _kind(self) -> str:
        pairs = self.tree.root.pairs if self.tree.root.shape == "mapping" else []
        given = {key.text: value for key, value in pairs}
        kind = given["kind"].text.strip() if "kind" in given else "protocol"
        if kind not in _KINDS:
            raise self.report.invalid(
                given["kind"].line,
                f"`kind` is protocol or skill, not `{excerpt(kind)}`",
                f"Did you mean `{'protocol' if 'steps' in given else nearest(kind, _KINDS)}`?",
            )
        if kind == "skill" and "steps" in given:
            cause = "A skill is advice, so it has no `steps`"
            raise self.report.invalid(given["kind"].line, cause, "Write `kind: protocol`.")
        return kind

    def _parameters(self, node: Node, at: KeyPath) -> dict[str, Parameter]:
        return {
            name.text: Parameter(**self.mapping(value, (*at, name.text), self.parameter_keys))
            for name, value in self.pairs(node, at)
        }

    def _given(self, node: Node, at: KeyPath) -> str:
        if node.is_empty or (node.is_plain and node.text.lower() in ("~", "null")):
            cause = f"`{at[-1]}` could mean that there is none, or the text {node.text!r}"
            self.report.error(node.line, cause, "Remove the key, or put it in quotes.")
        return self.exact(node, at)

    def _steps(self, node: Node, at: KeyPath) -> tuple[Step, ...]:
        if node.shape == "list" and len(node.children) > limits.PROTOCOL_STEPS:
            self.report.add(validation.too_many_steps(len(node.children), at))
        return self.items(node, at, self._step)

    def _step(self, node: Node, at: KeyPath) -> Step:
        keys = [key.text for key in node.children[::2]] if node.shape == "mapping" else []
        has_step_key = any(key in self.step_keys for key in keys) or (
            len(keys) == 1 and resembles(keys[0], self.step_keys)
        )
        if node.shape != "mapping" or (self.is_sentence_with_colon(node) and not has_step_key):
            title, _, description = self.sentence(node, at).partition("\n")
            return Step(title=title.strip(), description=description.strip("\n"))
        values = self.mapping(node, at, self.step_keys)
        if "title" not in values and any(keys):
            self.report.error(
                node.line,
                f"The step has no `title`: YAML reads `{excerpt(keys[0])}:` as a key",
                "Add `title: ...`. If the line is the step's text, put it in quotes.",
            )
        return Step(**{"title": "", **values})
