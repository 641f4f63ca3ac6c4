"""Our own format: everything is in the front matter, and an unknown key is refused."""

from functools import partial

from bythebook.adapters.formats.fields import FieldReader, nearest, resembles
from bythebook.adapters.formats.header import Header
from bythebook.adapters.formats.nodes import QUOTE_IT, Node, Tree
from bythebook.adapters.formats.own_steps import StepFields
from bythebook.adapters.formats.problems import Report, excerpt
from bythebook.domain.documents import Protocol, Skill, Step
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


class _OwnFormat(StepFields):
    def __init__(self, tree: Tree, report: Report) -> None:
        super().__init__(tree, report)
        self.skill_keys: dict[str, FieldReader] = {
            **dict.fromkeys(("kind", "name", "area"), self.text),
            "description": self.prose,
            **dict.fromkeys(("triggers", "tags"), self.texts),
            "disable_model_invocation": self.boolean,
        }
        self.protocol_keys: dict[str, FieldReader] = {
            **self.skill_keys,
            "params": self.parameters,
            "preconditions": self.texts,
            **dict.fromkeys(("steps", "post_checks"), self.steps),
            **dict.fromkeys(FALLBACK_KEYS, self.text),
            **dict.fromkeys(("exclusive", "strict"), self.boolean),
            "on_failure": self._on_failure,
            "shell": partial(self.choice, choices=("sh", "bash")),
            "forbids": self.call_patterns,
            "locks": partial(self.choice, choices=("run", "always")),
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

    def _on_failure(self, node: Node, at: KeyPath) -> tuple[Step, ...]:
        is_one = node.shape == "text" and not node.is_empty
        return (self.step(node, at),) if is_one else self.steps(node, at)
