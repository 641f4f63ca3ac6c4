"""The rest of the model: the catalog, sessions and their plans, offers and manifests."""

from dataclasses import dataclass, field

from model.runs import OPEN, Run, Shape, Step, require

STOP_CAP = 3


@dataclass(eq=False)
class Entry:
    name: str
    shape: Shape | None = None
    version: int = 0
    interrupted_steps: list[Step] = field(default_factory=list)

    def publish(self, shape):
        self.version += shape != self.shape
        self.shape = shape


@dataclass(eq=False)
class Proposal:
    entry: Entry
    shape: Shape
    base: int
    id: str | None = None
    status: str = "pending"

    def decide(self, status):
        require(self.status == "pending", "already_decided")
        if status == "accepted":
            require(self.base == self.entry.version, "stale_proposal")
            self.entry.publish(self.shape)
        self.status = status


@dataclass(eq=False)
class Session:
    id: str
    plan: list[Step] = field(default_factory=list)
    stops: int = 0
    scratchpad: str = ""
    thoughts: int = 1  # how much reasoning the conversation holds; more is a new incident
    offer: tuple[str, int] | None = None  # the pending one: its id, and `thoughts` by then
    spent_at: int = 0
    live_tasks: set[str] = field(default_factory=set)
    manifests: dict[str, set[str]] = field(default_factory=dict)  # those not yet settled

    @property
    def run(self):
        return next((step.run for step in self.plan if step.run and step.run.running), None)

    def running_run(self):
        require(self.run, "no_run")
        return self.run

    def place(self, run, after=None):
        if after is None:
            worked = ("in_progress", "done", "failed")
            after = max((n for n, s in enumerate(self.plan, 1) if s.status in worked), default=0)
        self.plan[after:after] = run.steps
        run.session = self

    def set_plan(self, titles):
        run, own = self.run, [step for step in self.plan if not step.run]
        before = self.plan[: self.plan.index(run.steps[0])] if run else []
        kept = 0
        while kept < min(len(own), len(titles)) and own[kept].title == titles[kept]:
            kept += 1
        self.plan = own[:kept] + [Step(title) for title in titles[kept:]]
        if run:
            self.place(run, sum(step in own for step in before))

    def update(self, index, status, note, check_passes):
        require(1 <= index <= len(self.plan), "no_such_step")
        step = self.plan[index - 1]
        if step.run:
            step.run.update(step, status, note, check_passes)
        else:
            require(note or status != "done", "validation_required")
            step.status, step.note = status, note or None

    def try_to_stop(self):
        """Whether the gate blocks it."""
        busy = not self.run.holds if self.run else any(s.status in OPEN for s in self.plan)
        blocked = busy and self.stops < STOP_CAP
        self.stops += blocked
        return blocked

    def new_turn(self):
        self.stops, self.offer = 0, None
        if run := self.run:
            run.holds = [hold for hold in run.holds if not (hold.asked and hold.kind == "waiting")]

    def accept_offer(self, offer_id):
        require(self.offer == (offer_id, self.thoughts), "offer_unavailable")
        self.offer, self.spent_at = None, self.thoughts

    def settle(self):
        ended = [id_ for id_, tasks in self.manifests.items() if not tasks & self.live_tasks]
        for id_ in ended:
            del self.manifests[id_]
        return ended


class World:
    def __init__(self, names, sessions):
        self.entries = [Entry(name) for name in names]
        self.sessions = [Session(id_) for id_ in sessions]
        self.runs = []
        self.proposals = []

    def propose(self, entry, shape):
        require(shape != entry.shape, "unchanged")
        self.proposals.append(Proposal(entry, shape, entry.version))

    def start(self, session, entry, after, earlier, check_passes):
        require(not session.run, "run_active")
        require(entry.shape, "not_found")
        if earlier:
            same = earlier.entry is entry
            ended_early = earlier.status in ("failed", "cancelled")
            require(same and ended_early and not earlier.erased, "cannot_continue")
        require(after is None or after <= len(session.plan), "no_such_step")
        claims = [run for run in self.runs if run.entry is entry and run.shape.exclusive]
        require(not any(run.running for run in claims), "exclusive")
        beside = [each for each in self.runs if each.entry is entry and each.running]
        self.runs.append(run := Run(entry, session))
        for each in [run, *beside] if beside else ():
            each.had_company = True
        session.place(run, after)
        if earlier:
            run.carry_over(earlier, check_passes)
        doubts = list(entry.interrupted_steps)
        if any("run" in step.keys for step in run.steps):
            doubts += [s for other in self.runs if other.entry is entry for s in other.doubts]
        for doubt in doubts:
            same = next((s for s in run.steps if s.title == doubt.title and s.status in OPEN), None)
            run.hold("interrupted", same, inherited=doubt)

    def hand_over(self, run, session):
        require(run.running, "run_closed")
        require(session is not run.session, "invalid_argument")
        require(not session.run, "run_active")
        run.session.plan = [step for step in run.session.plan if step.run is not run]
        session.place(run)
