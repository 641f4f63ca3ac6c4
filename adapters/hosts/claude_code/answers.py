"""The hook's answers that take an engine."""

import os
import shlex
from collections.abc import Mapping
from contextlib import suppress

from bythebook.adapters.hosts.claude_code import tasks
from bythebook.adapters.hosts.claude_code.event import Event, Reply
from bythebook.adapters.hosts.claude_code.glance import Glance
from bythebook.adapters.hosts.notes import Note
from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.domain.ids import derived_id
from bythebook.domain.plan.gate import DEFAULT_CAP
from bythebook.domain.progress import OPEN
from bythebook.domain.text import one_line
from bythebook.engine import Engine

_STORE_SECONDS = 3.0  # the agent waits for as long as we do
_SUGGESTION = "The team has agreed protocols whose triggers match this message:"
_HOW_TO_START = 'If one fits, the call that starts it is protocol {"op": "start", "name": "..."}.'


def answer(
    event: Event, options: Mapping[str, str], note: Note, now: Glance, cleared: str | None
) -> Reply:
    db, user = options.get("--db") or None, options.get("--user") or None
    cap = options.get("--stop-cap") or os.environ.get("BYTHEBOOK_STOP_CAP") or str(DEFAULT_CAP)
    if not cap.isdecimal():
        raise ValueError(f"the stop cap must be a whole number, not {cap!r}")
    with Engine(db, user=user, channel="hook", timeout=_STORE_SECONDS) as engine:
        conversation = _Conversation(engine, event, int(cap), note, now)
        conversation.follow_tasks()
        match event.name:
            case "SessionStart":
                left = _left_behind(engine, db, cleared, event.session) if cleared else {}
                return conversation.started() | left
            case "UserPromptSubmit":
                return conversation.prompted()
            case "PostToolBatch":
                return event.context(conversation.news())
            case "SubagentStart":
                return conversation.delegating()
            case _:
                return conversation.stopping()


class _Conversation:
    def __init__(self, engine: Engine, event: Event, cap: int, note: Note, now: Glance) -> None:
        self._engine, self._event, self._note, self._now = engine, event, note, now
        self._scheduled = Note("scheduled", event.session)
        self._suggested = Note("suggested", event.session)
        main = engine.session(event.session, stop_cap=cap)
        self._session = main.child(event.agent) if event.agent else main
        # Unlike a reminder, these do not hide a store's failure, which must not pass for idleness.
        self._has_run = not event.agent and self._session.status() is not None
        self._has_work = self._has_run or any(step.status in OPEN for step in self._session.todo())
        self._has_live_tasks = False

    def follow_tasks(self) -> None:
        """Only while there is work, so that a conversation that uses no plan leaves no record."""
        if self._event.agent or not self._has_work:
            return
        self._has_live_tasks = True  # until we know better
        with suppress(Refused, StoreUnavailable):  # the reminder and the gate matter more
            tasks.feed(self._session, self._event.fields)
            if self._event.name != "PostToolBatch":
                self._session.tasks.settle()
            self._has_live_tasks = any(task.live for task in self._session.tasks.tree())

    def started(self) -> Reply:
        """After compaction the model may have lost what it was told, so it is told again."""
        self._note.forget()
        self._suggested.forget()
        news, resumed = self.news(), self._event.text("source") in ("startup", "resume")
        news = news or (self._session.context() if self._has_work else None)
        return self._event.context(news, self._session.restart_notice() if resumed else None)

    def prompted(self) -> Reply:
        prompt = self._event.text("prompt")
        if self._event.is_host_text or _digest(prompt) in self._scheduled.read():
            return self._event.context(self.news())
        self._session.new_turn()
        return self._event.context(self.news(), None if self._has_run else self._suggest(prompt))

    def delegating(self) -> Reply:
        return self._event.context(self._session.context())

    def stopping(self) -> Reply:
        if prompts := [str(cron.get("prompt")) for cron in self._event.each("session_crons")]:
            self._scheduled.write(**dict.fromkeys(map(_digest, prompts), "due"))
        nudge = self._session.stop_nudge()
        return {"decision": "block", "reason": nudge} if nudge else {}

    def news(self) -> str | None:
        """The reminder, unless it was the last one given: each stays in the transcript."""
        reminder, told = self._session.reminder(), self._note.read().get("told")
        digest, idle = _digest(reminder or ""), "" if self._has_work else "yes"
        # A task can end with no change to the store, so then there is always reason to look.
        store = "" if self._has_live_tasks else self._now.store
        self._note.write(told=digest, idle=idle, plan=self._now.plan, store=store)
        return None if digest == told else reminder

    def _suggest(self, prompt: str) -> str | None:
        """Each protocol once."""
        before = self._suggested.read()
        found = [entry for entry in self._engine.catalog.match(prompt) if entry.id not in before]
        if not found:
            return None
        self._suggested.write(**before, **dict.fromkeys([entry.id for entry in found], "yes"))
        lines = [
            f'- "{one_line(each.name)}" {one_line(each.description)}'.strip() for each in found
        ]
        return "\n".join([_SUGGESTION, *lines, _HOW_TO_START])


def _left_behind(engine: Engine, db: str | None, cleared: str, session_id: str) -> Reply:
    """For the user: a new conversation may be meant for other work, so nothing moves unasked."""
    run = engine.session(cleared).status()
    if run is None:
        return {}
    command = ["bythebook", "hand-over", run.id[:8], session_id, *(["--db", db] if db else [])]
    return {
        "systemMessage": f'The cleared conversation left "{one_line(run.name)}" open. To go on '
        f"with it here: {shlex.join(command)}"
    }


def _digest(text: str) -> str:
    return derived_id(text.strip().encode(errors="replace").decode())
