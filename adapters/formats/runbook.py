"""A protocol from Markdown: a runbook, a checklist, an Agent SOP or the body of a skill."""

import re
from collections.abc import Sequence
from dataclasses import replace

from bythebook.adapters.formats import sop
from bythebook.adapters.formats import vocabulary as words
from bythebook.adapters.formats.branches import Brancher
from bythebook.adapters.formats.doubts import Doubts, is_mandatory
from bythebook.adapters.formats.drafts import Cutter, Draft, flat, nested
from bythebook.adapters.formats.header import Header
from bythebook.adapters.formats.outline import Block, Item, Outline, Section
from bythebook.adapters.formats.problems import InvalidDocument, Report, excerpt
from bythebook.adapters.formats.procedures import Finder, Procedure
from bythebook.adapters.formats.series import Role, Series, all_series, sections_by_role
from bythebook.adapters.formats.source import Passage
from bythebook.adapters.formats.vocabulary import numbering
from bythebook.domain import limits
from bythebook.domain.documents import Protocol, Step

_SHOWN_AT_THE_START = 4_000  # characters of a protocol's body


class Runbook:
    def __init__(
        self, header: Header, body: Passage, sections: Sequence[str], report: Report
    ) -> None:
        outline = Outline(body, report)
        _refuse_stray_front_matter(outline, report)
        title = _title(outline)
        finder = Finder(outline, title, report)
        if checklists := finder.fenced_checklists(sections):
            outline = outline.without(checklists)
            title = _title(outline)
            finder = Finder(outline, title, report)
        self._header, self._outline, self._title = header, outline, title
        self._procedure = finder.find(sections)
        count = sum(len(series.entries) for series in self._procedure.steps)
        if count > limits.PROTOCOL_STEPS:
            cause = f"There are {count:,} steps; the limit is {limits.PROTOCOL_STEPS:,}"
            raise report.too_large(1, cause, "Split the document.")

    def protocol(self, structure: bool, report: Report) -> Protocol:
        outline = self._outline
        procedure = self._with_required_sections() if structure else self._procedure
        cutter = Cutter(outline, report)
        drafts = self._cut(cutter, procedure.steps, procedure.parts)
        post_checks = flat(cutter.cut(procedure.post_checks))
        rollbacks = [s for s in self._sections("rollback") if s.start not in cutter.taken]
        rollbacks = [s for s in rollbacks if not any(s.holds(draft.start) for draft in drafts)]
        doubts = Doubts(outline, replace(procedure, steps=self._procedure.steps), report)
        doubts.of_the_reading({draft.start for draft in drafts if draft.is_option})
        failure: dict[str, object]
        if structure:
            steps = nested(drafts, report)
            failure = {"on_failure": self._on_failure(cutter, rollbacks, report)}
        else:
            steps = flat(drafts)
            failure = self._on_blocked(rollbacks)
            doubts.of_a_flat_reading(drafts)
            report.lines |= {("steps", n): outline.line(d.start) for n, d in enumerate(drafts)}
        params, preconditions = sop.parameters(outline, report), self._preconditions()
        declared = {report.lines["params", name] for name in params}
        kept = {n for n in range(len(outline.lines)) if outline.line(n) in declared}
        doubts.of_what_is_left(cutter.taken | kept | {i.start for i in preconditions}, self._title)
        protocol = Protocol(
            kind="protocol",
            name=self._name(drafts, report),
            description=self._header.description
            or _introduction(outline, procedure.parts[0], procedure.steps[0].start),
            area=self._header.text("area"),
            tags=self._header.texts("tags"),
            triggers=self._header.texts("triggers"),
            params=params,
            preconditions=tuple(
                filter(None, ("\n".join(outline.item_text(i)).strip() for i in preconditions))
            ),
            steps=steps,
            post_checks=post_checks,
            body=self._body(cutter),
            disable_model_invocation=self._header.disables_model_invocation,
        ).model_copy(update=failure)
        return sop.with_placeholders(protocol) if structure else protocol

    def what_structure_finds(self, plain: Protocol) -> tuple[str, ...]:
        try:
            structured = self.protocol(True, Report(None))
        except InvalidDocument:
            return ()
        steps = list(structured.walk())
        found = {
            "sub-steps": any(step.steps and not step.if_ for step in steps),
            "conditions": any(step.if_ for step in steps),
            "alternatives": any(step.one_of for step in steps),
            "mandatory sections": len(self._with_required_sections().steps)
            > len(self._procedure.steps),
            "post-checks": len(structured.post_checks) > len(plain.post_checks),
            "a rollback": structured.on_failure,
            "uses of parameters": sop.with_placeholders(plain) != plain,
        }
        return tuple(name for name, is_found in found.items() if is_found)

    def _cut(self, cutter: Cutter, steps: list[Series], parts: list[Section]) -> list[Draft]:
        return cutter.cut(steps, Brancher(self._outline, steps, self._title).branches(parts))

    def _with_required_sections(self) -> Procedure:
        """A mandatory section becomes a step, and the list under "Verification" post-checks."""
        procedure = self._procedure
        entries = [entry for series in procedure.steps for entry in series.entries]
        steps, post_checks = [*procedure.steps], [*procedure.post_checks]
        for part in procedure.parts:
            for section, role in sections_by_role(part, self._title):
                is_free = not any(e.start < section.end and section.start < e.end for e in entries)
                if is_free and role == "main" and is_mandatory(self._outline, section):
                    steps.append(
                        Series("headings", role, procedure.steps[0].section, [section], [])
                    )
                    entries.append(section)
                elif is_free and (role == "outcome" or section.is_about(words.VERIFICATION)):
                    post_checks += [s for s in procedure.others if s.section is section]
        added = {series.entries[0] for series in steps[len(procedure.steps) :]}
        others = [s for s in procedure.others if s not in post_checks and s.section not in added]
        return replace(procedure, steps=steps, post_checks=post_checks, others=others)

    def _sections(self, role: Role) -> list[Section]:
        """The outermost that have this role: inside the parts that are read, or shared by them."""
        found: list[Section] = []
        for section, its_role in sections_by_role(self._outline.root, self._title):
            is_inner = found and found[-1].holds(section.start)
            if its_role == role and not is_inner and self._bears_on_the_steps(section):
                found.append(section)
        return found

    def _bears_on_the_steps(self, section: Section) -> bool:
        parts = self._procedure.parts
        if any(part.holds(section.start) for part in parts):
            return True
        around = (s for s in self._outline.root.walk() if s.holds(parts[0].start))
        return any(section in ancestor.children for ancestor in around)

    def _preconditions(self) -> list[Item]:
        found = [series for series in self._procedure.others if series.role == "preconditions"]
        for section in self._sections("preconditions"):
            if not any(part.holds(section.start) for part in self._procedure.parts):
                found += all_series(self._outline, section, None)
        return [e for series in found for e in series.entries if isinstance(e, Item)]

    def _on_blocked(self, rollbacks: list[Section]) -> dict[str, object]:
        """That text is what a run shows when it fails."""
        texts = [self._outline.text(s.start, s.end) for s in rollbacks if self._has_text(s)]
        order = "Fail the run, say what state the system is in, and see to this:"
        return {"on_blocked": "\n\n".join([order, *texts])} if texts else {}

    def _on_failure(
        self, cutter: Cutter, rollbacks: list[Section], report: Report
    ) -> tuple[Step, ...]:
        steps: list[Step] = []
        for section in filter(self._has_text, rollbacks):
            found = all_series(self._outline, section, None)
            chosen = [series for series in found if series.is_marked] or found
            whole = Series("headings", "rollback", section, [section], [])
            drafts = self._cut(cutter, chosen or [whole], [section])
            inner = nested(drafts, report)
            lines = cutter.remainder([section])
            rest = self._lines([n for n in lines if n >= section.content_start])
            cutter.taken.update(lines)
            title = self._outline.plain(section.heading)
            steps += [Step(title=title, description=rest, steps=inner)] if rest else inner
        return tuple(steps)

    def _has_text(self, section: Section) -> bool:
        return any(part.blocks for part in section.walk()) or len(section.children) > 0

    def _body(self, cutter: Cutter) -> str:
        """What is in no step. A long one is cut short at the start, so its rules then go first."""
        left = cutter.remainder(self._procedure.parts)
        rules = {n for lines in cutter.rules for n in lines}
        for section in self._outline.root.walk():
            is_rules = section is not self._title and words.names_rules(section.heading)
            if is_rules and self._bears_on_the_steps(section):
                rules.update(range(section.start, section.end))
        rules -= cutter.taken
        body = self._lines(sorted({*left, *rules}))
        if len(body) <= _SHOWN_AT_THE_START or not rules:
            return body
        return f"{self._lines(sorted(rules))}\n\n{self._lines([n for n in left if n not in rules])}"

    def _lines(self, numbers: list[int]) -> str:
        return "\n".join(self._outline.lines[n] for n in numbers).strip("\n")

    def _name(self, drafts: list[Draft], report: Report) -> str:
        outline, title = self._outline, self._title
        heading = outline.plain(title.heading) if title else ""
        name = self._header.name(heading, is_sure=outline.root.children == [title])
        if not name and drafts:
            name = excerpt(drafts[0].title)
            report.warn(1, f"There is no title, so it is named {name!r}", "Start with `# A title`.")
        parts = [
            outline.plain(s.heading) for s in self._procedure.parts if s.level and s is not title
        ]
        return excerpt(f"{name}: {' + '.join(parts)}", limits.NAME_CHARACTERS) if parts else name


def title_and_introduction(body: Passage, report: Report) -> tuple[str, str]:
    outline = Outline(body, report)
    title = _title(outline)
    heading = outline.plain(title.heading) if title else ""
    return heading, _introduction(outline, outline.root, outline.root.end)


def _introduction(outline: Outline, scope: Section, end: int) -> str:
    """The first paragraph of prose."""
    for block in (block for section in scope.walk() for block in section.blocks):
        if block.start < end and _is_prose(outline, block):
            return outline.plain(outline.text(block.start, block.end))
    return ""


def _is_prose(outline: Outline, block: Block) -> bool:
    others = ("[![", "![", "|", "{")  # badges, a table, a template tag
    return block.type == "paragraph" and not outline.lines[block.start].startswith(others)


def _title(outline: Outline) -> Section | None:
    """The first heading, if it has all the others below it, or is of level 1 and opens the file."""
    root = outline.root
    first = root.children[0] if root.children else None
    if first is None or first.is_about(words.PROCEDURE):
        return None
    if len(root.children) > 1:
        opens = not any(_is_prose(outline, block) for block in root.blocks)
        return first if first.level == 1 and opens and not numbering(first.heading) else None
    holds_all = first.level <= 6 and not any(block.items for block in root.blocks)
    return first if first.level == 1 or holds_all else None


def _refuse_stray_front_matter(outline: Outline, report: Report) -> None:
    """Read as Markdown, our own format would silently lose its checks and approvals."""
    blocks = (block for section in outline.root.walk() for block in section.blocks)
    code = {n for b in blocks if b.type in ("fence", "code_block") for n in range(b.start, b.end)}
    prose = [index for index in range(len(outline.lines)) if index not in code]
    steps = [index for index in prose if re.match(r"steps:( *\[| +#|$)", outline.lines[index])]
    if steps and any(outline.lines[index].startswith(("name:", "kind:")) for index in prose):
        raise report.invalid(
            outline.line(steps[0]),
            "This looks like a protocol's front matter, but it does not open the file",
            "Put it between two `---` lines, with nothing above the first.",
        )
