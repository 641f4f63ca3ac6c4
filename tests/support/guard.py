"""Putting the judge to the test with no engine, store or clock."""

from bythebook.domain.calls.call import Call
from bythebook.domain.catalog import entries
from bythebook.domain.catalog.entries import Retired
from bythebook.domain.documents import Policy
from bythebook.domain.guard import book, ending, holds, keeping, reading, rules
from bythebook.domain.guard.book import Book
from bythebook.domain.guard.holds import CALL_HOLD
from bythebook.domain.guard.judge import Judge, Shown
from bythebook.domain.guard.recording import Recorder
from bythebook.domain.guard.sight import Sight
from bythebook.domain.run import watching
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.state import RUN
from support.rules import Run, act, after, entry_of

SECRET = "hunter2"
SUBMODULE = "/srv/lib"
PAYS = {"unlocks": ["Bash(pay *)"]}
SEES = {"done_by": ["Bash(pay *)"]}
PAYS_ONCE = PAYS | SEES
GROUP = {"parallel": "g"}
ORDER = {"params": {"order": {}}, "given": {"order": "77"}}


def policy(*written, name="Shop", **keys):
    """Each rule and fact may name one pattern with no list around it."""

    def listed(given):
        plural = ("tool", "from", "until")
        return {k: [v] if k in plural and isinstance(v, str) else v for k, v in given.items()}

    facts = {fact: listed(each) for fact, each in keys.pop("facts", {}).items()}
    return Policy(kind="policy", name=name, rules=list(map(listed, written)), facts=facts, **keys)


def watched(*steps, catalog=(), **fields):
    """A chat with a run of these steps open."""
    return Chat(*catalog, run=Run(*steps, start={"watched": True}, **fields))


def said(event, *unsaid):
    """What an event says, apart from its defaults and who recorded it."""
    fields = event.model_dump(exclude_defaults=True, exclude={"at", "by", "via", *unsaid})
    return type(event).__name__, fields


def tree_of(folder):
    return SUBMODULE if folder.startswith(SUBMODULE) else "/srv"


def masked(value):
    if isinstance(value, dict):
        return {masked(key): masked(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(masked, value))
    return value.replace(SECRET, "***") if isinstance(value, str) else value


class Chat:
    """A session, moved as the application moves it. `log` has the events of the latest move.

    A call is a shell line, or a tool and its arguments.
    """

    def __init__(self, *catalog, run=None, id="chat", streams=None):
        self.entries, self.id = list(map(entry_of, catalog)), id
        self._shelve()
        self.streams = {} if streams is None else streams
        self.run, self.earlier, self.log = run, {}, []
        self.seconds, self.pinned, self.witness = 0, "as it was", "host"

    def _shelve(self):
        standing = (each for entry in self.entries for each in rules.standing(entry))
        self.shelf = rules.Shelf(entries=tuple(standing))

    def publish(self, document):
        """A new version of the catalog's one entry. With none, it is retired."""
        (entry,) = self.entries
        events = entries.publish(entry, document, None, act()) if document else [Retired(**act())]
        self.entries = [after(entry, events)]
        self._shelve()

    def _run(self, run_id):
        return self.run if self.run and self.run.id == run_id else self.earlier[run_id]

    def get(self, kind, stream_id):
        if kind is RUN:
            return self._run(stream_id).state
        return self.streams.get((kind.name, stream_id), kind.empty)

    def record(self, kind, stream_id, events):
        self.log += (events := list(events))
        if kind is RUN:
            self._run(stream_id).happen(*events)
        else:
            self.streams[kind.name, stream_id] = after(self.get(kind, stream_id), events)
        return self.get(kind, stream_id)

    @property
    def recorder(self):
        caller = Caller(act("ana", self.seconds))
        return Recorder(self, "ana", self.id, self.run and self.run.id, caller)

    @property
    def memory(self):
        return self.recorder.memory

    @property
    def book(self):
        memory = self.memory
        kept = [(self.earlier[id_].state, how) for id_, how in memory.kept.items()]
        runs = book.of_runs(self.recorder.run, kept, memory)
        return Book("ana", self.shelf, runs, memory.as_seen(memory.facts))

    @property
    def facts(self):
        """The policy's, by name. What is unset shows as null, or is left out."""
        (entry,) = self.shelf.entries
        return self.book.facts._replace(lost={}).of(entry.facts, entry.fact_ids)

    @property
    def holds(self):
        return [hold for (kind, _), hold in self.streams.items() if kind == CALL_HOLD.name]

    def sight(self, call, known=None, cwd="/srv"):
        tool, args = ("Bash", {"command": call}) if isinstance(call, str) else call
        return Sight(
            Call(tool, args, cwd, "/srv", tree_of=tree_of),
            known or self.book,
            self.recorder.metadata["at"],
            lambda: {"id": self.id, "user": "ana"},
            masked,
            lambda text: SECRET in text,
            lambda pins, at: self.pinned and f"{pins} {self.pinned}{at or ''}",
        )

    def weigh(self, call, asking="hold", cwd="/srv", call_id=None):
        """What is shown of the call, what was read of it, and the judgment."""
        sight, recorder = self.sight(call, cwd=cwd), self.recorder
        tool, digest = sight.call.tool, sight.call.digest
        shown = Shown(
            tool, sight.call.summary, sight.call.args, digest, call_id or digest, self.witness, cwd
        )
        judge = Judge(self, sight.book, recorder.memory, recorder.run, sight.now)
        return shown, (read := reading.read(sight)), judge.weigh(shown, read, asking)

    def verdict(self, call="pay", **more):
        """The first cause and its step, or `permit` and the steps whose keys it uses, or none."""
        _, read, judgment = self.weigh(call, **more)
        for ground in judgment.grounds[:1]:
            return ground.objection.cause, ground.objection.step
        return (
            ("permit", *(self.book.runs.keys[at].step for at in read.keys)) if read.keys else None
        )

    def cause(self, call="pay", **more):
        return (self.verdict(call, **more) or [None])[0]

    def begin(self, call="pay", **more):
        self.log = []
        shown, read, self.judgment = self.weigh(call, **more)
        if self.judgment.grounds:
            self.recorder.refuse(shown, self.judgment)
        elif read.matters:
            self.recorder.begin(shown, read, self.judgment, self.book)
        return not self.judgment.grounds

    def end(self, call="pay", outcome="ok", result=None, **more):
        """Like a host's, it may come with no beginning."""
        self.log, recorder = [], self.recorder
        shown, read, judgment = self.weigh(call, **more)
        self.ending = ending.read(self.sight(call), outcome, result)
        begun = self.memory.open_call(shown.key)
        if not begun and read.matters:
            begun = recorder.begin(shown, read, judgment, self.book)
        if begun:
            recorder.end(begun, self.ending, shown.summary)
        elif run := recorder.run:
            noted = watching.note(run, shown.tool, shown.summary, outcome, recorder.caller)
            self.record(RUN, run.id, noted)

    def make(self, call="pay", outcome="ok", result=None):
        """Whether it was let through."""
        if is_allowed := self.begin(call):
            self.end(call, outcome, result)
        return is_allowed

    def answer(self, choice, by="bob", note="", hold=-1, **terms):
        hold, caller = self.holds[hold], Caller(act(by, self.seconds), **terms)
        return self.record(CALL_HOLD, hold.id, holds.answer(hold, choice, note, caller))

    def follow(self, change):
        """Changes the run, and tells the session. A run that has ended or gone is set aside."""
        before = self.run.state
        change(self.run)
        if keeping.must_follow(before, run := self.run.state):
            self.recorder.remember(*keeping.follow(self.memory, before, run, act()))
        if not run.running or run.session != self.id:
            self.earlier[run.id], self.run = self.run, None

    def logged(self, stream):
        """The latest move's events in one kind of stream."""
        return [event for event in self.log if event.TOPIC.startswith(f"{stream}.")]
