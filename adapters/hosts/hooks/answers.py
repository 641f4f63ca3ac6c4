"""The answers that take an engine: in the MCP server's process, or else in the hook's own."""

from contextlib import suppress
from zlib import crc32

from bythebook.adapters import locations
from bythebook.adapters.hosts.claude_code.feed import feed
from bythebook.adapters.hosts.hooks import forks, judging, operators, outcomes
from bythebook.adapters.hosts.hooks.event import Reply
from bythebook.adapters.hosts.hooks.glance import (
    Glance,
    may_have_inherited,
    needs_engine,
    seen_memo,
)
from bythebook.adapters.hosts.hooks.hosts import CLAUDE_CODE
from bythebook.adapters.hosts.hooks.relay import HookQuestion
from bythebook.adapters.hosts.memos import Memo
from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.domain.ids import derived_id
from bythebook.domain.plan.gate import DEFAULT_CAP
from bythebook.domain.progress import OPEN
from bythebook.domain.text import encodable, one_line
from bythebook.engine import Engine
from bythebook.projections.repeats import is_news
from bythebook.session import Session, learn_locks

_STORE_SECONDS = 3.0  # the agent waits for as long as we do
_SUGGESTION = "The team has agreed protocols whose triggers match this message:"
_HOW_TO_START = 'If one fits, the call that starts it is protocol {"op": "start", "name": "..."}.'


def open_engine(db: str | None, user: str | None) -> Engine:
    return Engine(db, user=user or None, channel="hook", timeout=_STORE_SECONDS)


def answer(engine: Engine, question: HookQuestion) -> Reply:
    event = question.event
    if event.may_reach_us:
        if reason := operators.objection(
            judging.call_of(event, question.project), bool(event.agent)
        ):
            return event.deny(reason)
        if not needs_engine(event, question.now, question.previous):
            return {}
    if event.kind == "before_tool" and locations.is_missing(question.store):
        return event.deny(judging.before_with_no_store(engine, event, question))
    return _answer(engine, question)


def _answer(engine: Engine, question: HookQuestion) -> Reply:
    event = question.event
    main = engine.session(event.session, folder=judging.folder(event, question.project))
    main = main.watched(judging.witness(event.host))
    session = main.child(event.agent) if event.agent else main
    late = judging.end_unreported(session, event)
    match event.kind:
        case "start":
            learn_locks(main)
            return _Conversation(engine, question).started()
        case "prompt":
            return _Conversation(engine, question).prompted()
        case "before_tool" if not event.is_our_tool:
            return judging.before(session, event, question)
        case "after_tool":
            return _after_tool(engine, question, session, late)
        case "after_batch" if event.reminds:
            return event.context(_Conversation(engine, question).news())
        case "delegate":
            return event.context(session.context())
        case "stop":
            return _Conversation(engine, question).stopping()
    return {}


def _after_tool(
    engine: Engine, question: HookQuestion, session: Session, late: str | None
) -> Reply:
    event, reminder = question.event, None
    news = None if event.is_our_tool else judging.after(session, event, question.project)
    news = news or late
    # Given an error, the hook would try for itself, and record the call again.
    with suppress(Refused, StoreUnavailable, ValueError):
        reminder = _Conversation(engine, question).news(news or "") if event.reminds else None
    if news and not (event.reminds or event.agent):  # the reminder is judged after the batch
        seen = seen_memo(event.session)
        seen.update(told=f"{seen.read().get('told', '')} {_digests(news)}")
    return event.context(news, reminder)


class _Conversation:
    def __init__(self, engine: Engine, question: HookQuestion) -> None:
        event, cap = question.event, question.stop_cap or str(DEFAULT_CAP)
        if not cap.isdecimal():
            raise ValueError(f"the stop cap must be a whole number, not {cap!r}")
        self._engine, self._question, self._event = engine, question, event
        self._seen = seen_memo(event.session, event.agent)
        self._scheduled = Memo("scheduled", event.session)
        self._suggested = Memo("suggested", event.session)
        main = engine.session(event.session, stop_cap=int(cap))
        self._session = main.child(event.agent) if event.agent else main
        # Unlike a reminder, these do not hide a store's failure, which must not pass for idleness.
        run = None if event.agent else self._session.status()
        self._has_run = run is not None
        self._has_work = self._has_run or any(step.status in OPEN for step in self._session.todo())
        self._has_live_tasks = self._follow_tasks()
        # A run may have been started, handed over or ended with no tool call of the agent's.
        if self._seen.read().get("run", "") != (run_id := run.id if run else ""):
            learn_locks(main)
            self._seen.update(run=run_id)
        self._run_id = run_id

    def started(self) -> Reply:
        """After compaction the model may have lost what it was told, so it is told again."""
        event = self._event
        self._seen.forget()
        self._suggested.forget()
        news = self.news()
        may_inherit = not self._has_run and may_have_inherited(event, self._question.previous)
        if may_inherit and (notice := forks.notice(self._engine, self._question)):
            return notice
        news = news or (self._session.context() if self._has_work else None)
        resumed = event.text("source") in ("startup", "resume", "new")
        return event.context(news, self._session.restart_notice() if resumed else None)

    def prompted(self) -> Reply:
        event, prompt = self._event, self._event.text("prompt")
        if event.agent:
            return {}
        if event.is_host_text or _digest(prompt) in self._scheduled.read():
            return event.context(self.news())
        self._session.new_turn()
        learn_locks(self._session)  # those of a run that was stopped end here
        return event.context(self.news(), None if self._has_run else self._suggest(prompt))

    def stopping(self) -> Reply:
        if prompts := [str(cron.get("prompt")) for cron in self._event.each("session_crons")]:
            self._scheduled.write(**dict.fromkeys(map(_digest, prompts), "due"))
        if not self._event.awaits_a_call and (nudge := self._session.stop_nudge()):
            return self._event.block(nudge)
        if self._has_run and not self._event.host.tells_of_compaction:
            self._seen.forget()  # so that each turn begins with the reminder
        return {}

    def news(self, *also_told: str) -> str | None:
        """The reminder, unless the transcript has all that it says."""
        reminder, told = self._session.reminder(), self._seen.read().get("told", "")
        digests = _digests(self._run_id, reminder) if reminder else ""
        idle = "" if self._has_work else "yes"
        now = self._question.now or Glance()
        # A task can end with no change to the store, so then there is always reason to look.
        store = "" if self._has_live_tasks else now.store
        self._seen.write(told=digests, idle=idle, plan=now.plan, store=store, run=self._run_id)
        if not reminder:
            return None
        heading, *lines = reminder.splitlines()
        known = [heading] if _digests(self._run_id) in told else []
        known += [line for line in lines if _digests(line) in told]
        said = [*known, *outcomes.our_replies(self._event), *also_told]
        return reminder if is_news(reminder, said) else None

    def _follow_tasks(self) -> bool:
        """Returns whether any may be live. A conversation that uses no plan leaves no record."""
        if self._event.host is not CLAUDE_CODE or self._event.agent or not self._has_work:
            return False
        with suppress(Refused, StoreUnavailable):  # the reminder and the gate matter more
            feed(self._session, self._event.fields)
            if self._event.kind != "after_batch":
                self._session.tasks.settle()
            return any(task.live for task in self._session.tasks.tree())
        return True

    def _suggest(self, prompt: str) -> str | None:
        """Each protocol once."""
        before = self._suggested.read()
        found = [entry for entry in self._engine.catalog.match(prompt) if entry.id not in before]
        if not found:
            return None
        self._suggested.update(**dict.fromkeys([entry.id for entry in found], "yes"))
        lines = [
            f'- "{one_line(each.name)}" {one_line(each.description)}'.strip() for each in found
        ]
        return "\n".join([_SUGGESTION, *lines, _HOW_TO_START])


def _digest(text: str) -> str:
    return derived_id(encodable(text.strip()))


def _digests(*texts: str) -> str:
    """A hook cannot see the history, so it keeps a digest of each line that the model was told."""
    lines = (line for text in texts for line in text.splitlines())
    return " ".join(f"{crc32(line.encode(errors='replace')):08x}" for line in lines)
