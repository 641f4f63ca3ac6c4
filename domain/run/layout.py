"""Turning definitions, which form a tree, into instances and an agenda, which is a line.

A layout depends on the protocol and on recorded events alone, so a replay gives the same one.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count, groupby

from bythebook.domain.documents import Protocol, Step
from bythebook.domain.run.instances import Instance, InstanceKind, Path, Point, PointKind
from bythebook.domain.run.state import ProtocolRun
from bythebook.domain.validation.references import tests_each_item

LETTERS = {"steps": "s", "post_checks": "p", "on_failure": "f"}  # that begin the ids in each list


class Layout:
    """Each method makes instances and gives their points. `insert` adds both to the run."""

    def __init__(self, run: ProtocolRun, reusable: Mapping[str, str] = {}) -> None:
        """`reusable` has the ids, by name, of open steps that are to be laid out again."""
        self._run = run
        self._reusable = reusable
        self.made: dict[str, Instance] = {}

    def listed(self, key: str, parent: Instance | None = None, first: int = 0) -> Iterator[Point]:
        """One list of a heading, of the protocol that it uses, or of the run's own protocol."""
        holder, template = self._holder(key, parent)
        specs = list(enumerate(getattr(holder, key)))[first:]
        for _, group in groupby(specs, lambda each: each[1].parallel or each[0]):
            points: list[Point] = []
            for number, spec in group:
                name = _child_name(parent, key, number)
                child = template._replace(name=name, path=(*template.path, number))
                points += self.step(child, spec)
            if spec.parallel:  # its members begin together, so their conditions come first
                points.sort(key=lambda point: point.kind is PointKind.DO)
            yield from points

    def step(self, template: Instance, spec: Step) -> Iterator[Point]:
        is_loop = bool(spec.for_each or spec.repeat)
        instance = self._make(template, InstanceKind.LOOP if is_loop else _kind_of(template, spec))
        if instance.is_option or (spec.if_ is not None and not tests_each_item(spec)):
            yield Point(PointKind.IF, instance.id)
        if not is_loop:
            yield from self._inside(instance, spec)
        elif items := self._run.settled_lists.get(instance.name):
            yield from self.passes(instance, items)
        else:
            if spec.for_each:
                yield Point(PointKind.LIST, instance.id)
            yield from self.passes(instance, [None])

    def passes(
        self, loop: Instance, items: Sequence[str | None], first: int = 1
    ) -> Iterator[Point]:
        """Until a list is known, one pass with no item stands for all of them."""
        spec = self._run.definition_of(loop)
        tests_item = tests_each_item(spec)
        for number, item in enumerate(items, first):
            name = f"{loop.name}-{number}"
            template = loop._replace(name=name, parent=loop.id, pass_number=number, item=item)
            instance = self._make(template, _kind_of(template, spec))
            if tests_item:
                yield Point(PointKind.IF, instance.id)
            yield from self._inside(instance, spec)
            if spec.repeat:
                yield Point(PointKind.UNTIL, instance.id)

    def options(self, heading: Instance) -> Iterator[Point]:
        yield from self.listed("one_of", heading)
        yield Point(PointKind.NO_OPTION, heading.id)

    def undo(self, undone: Instance) -> Iterator[Point]:
        path = (*undone.path, "undo")
        template = Instance(
            "", undone.kind, path, f"{undone.id}u", undone.id, undone.frame, undone.source, True
        )
        return self.step(template, self._run.definition_of(template))

    def onward_from(self, step: Instance) -> Iterator[Point]:
        """The step and everything after it, afresh. What led to the step is not decided again."""
        yield Point(PointKind.DO, self._make(step, step.kind).id)
        for done in self._run.lineage(step.id):
            parent = self._run.instances[done.parent] if done.parent else None
            if parent and done.pass_number:
                yield from self._after_pass(done, parent)
            elif not done.is_option:
                key, number = done.path[-2:]
                yield from self.listed(str(key), parent, int(number) + 1)
                if parent and done.frame == parent.id and key == "steps":
                    yield from self.listed("post_checks", parent)

    def insert(self, points: Iterable[Point], place: int = 0) -> ProtocolRun:
        """A closed step keeps its position, and the open ones fill the others in their order."""
        run = self._run
        agenda = (*run.agenda[:place], *points, *run.agenda[place:])
        waiting = (point.id for point in agenda if point.kind is PointKind.DO)
        kept = [next(waiting) if run.is_open(step) else step for step in run.step_ids]
        step_ids = (*kept, *waiting)
        return run._replace(
            instances=run.instances | self.made,
            agenda=agenda,
            step_ids=step_ids,
            numbers={step: number for number, step in enumerate(step_ids, 1)},
        )

    def _after_pass(self, done: Instance, loop: Instance) -> Iterator[Point]:
        if self._run.definition_of(loop).repeat:
            latest = next((e for e in self.made.values() if e.name == done.name), done)
            yield Point(PointKind.UNTIL, latest.id)
        else:
            rest = self._run.items_of(loop)[done.pass_number :]
            yield from self.passes(loop, rest, done.pass_number + 1)

    def _inside(self, instance: Instance, spec: Step) -> Iterator[Point]:
        if spec.uses:
            yield Point(PointKind.ENTER, instance.id)
            yield from self.listed("steps", instance)
            yield from self.listed("post_checks", instance)
        elif spec.steps:
            yield from self.listed("steps", instance)
        elif spec.one_of:
            yield from self.options(instance)
        elif instance.kind is InstanceKind.STEP:
            yield Point(PointKind.DO, instance.id)

    def _holder(self, key: str, parent: Instance | None) -> tuple[Protocol | Step, Instance]:
        """What has the list, and what the instances of its steps have in common."""
        path: Path = (key,)
        rollback = key == "on_failure" or bool(parent and parent.in_rollback)
        template = Instance("", InstanceKind.STEP, path, "", in_rollback=rollback)
        if parent is None:
            return self._run.protocol, template
        spec, template = self._run.definition_of(parent), template._replace(parent=parent.id)
        if spec.uses:
            used = self._run.used[spec.uses].protocol
            return used, template._replace(frame=parent.id, source=spec.uses)
        path = (*parent.path, key)
        return spec, template._replace(path=path, frame=parent.frame, source=parent.source)

    def _make(self, template: Instance, kind: InstanceKind) -> Instance:
        name = template.name
        id_ = self._reusable.get(name, name)
        if id_ in self._run.instances and name not in self._reusable:
            id_ = next(f"{name}r{n}" for n in count(1) if f"{name}r{n}" not in self._run.instances)
        self.made[id_] = instance = template._replace(id=id_, kind=kind)
        return instance


def _kind_of(template: Instance, spec: Step) -> InstanceKind:
    if spec.is_heading:
        return InstanceKind.HEADING
    is_post_check = template.only_verifies and not template.frame
    return InstanceKind.POST_CHECK if is_post_check else InstanceKind.STEP


def _child_name(parent: Instance | None, key: str, number: int) -> str:
    """Such as s4, s4.1 inside it, or s4.p1 for a post-check of the protocol that s4 uses."""
    if parent is None:
        return f"{LETTERS[key]}{number + 1}"
    letter = "" if key in ("steps", "one_of") else LETTERS[key]
    return f"{parent.name}.{letter}{number + 1}"
