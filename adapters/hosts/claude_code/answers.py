"""The hook's answers that take an engine."""

from bythebook.adapters.hosts.claude_code.event import Event, Reply
from bythebook.adapters.hosts.claude_code.glance import Glance
from bythebook.adapters.hosts.notes import Note
from bythebook.domain.ids import derived_id
from bythebook.domain.plan.gate import DEFAULT_CAP
from bythebook.domain.progress import OPEN
from bythebook.domain.text import one_line
from bythebook.engine import Engine

_STORE_SECONDS = 3.0  # the agent waits for as long as we do
_SUGGESTION = "The team has agreed protocols whose triggers match this message:"
_HOW_TO_START = 'If one fits, the call that starts it is protocol {"op": "start", "name": "..."}.'


def answer(
    event: Event,
    db: str,
    user: str | None,
    cap: str | None,
    note: Note,
    now: Glance,
    cleared: str | None,
) -> Reply:
    with Engine(db, user=user, channel="hook", timeout=_STORE_SECONDS) as engine:
        conversation = _Conversation(engine, event, cap, note, now)
        match event.name:
            case "SessionStart":
                return conversation.started() | (_left_behind(engine, cleared) if cleared else {})
            case "UserPromptSubmit":
                return conversation.prompted()
            case "PostToolBatch":
                return event.context(conversation.news())
            case "SubagentStart":
                return conversation.delegating()
            case _:
                return conversation.stopping()


class _Conversation:
    def __init__(
        self, engine: Engine, event: Event, cap: str | None, note: Note, now: Glance
    ) -> None:
        self._engine, self._event, self._note, self._now = engine, event, note, now
        stop_cap = int(cap) if cap and cap.isdecimal() else DEFAULT_CAP
        main = engine.session(event.session, stop_cap=stop_cap)
        self._session = main.child(event.agent) if event.agent else main
        self._scheduled = Note("scheduled", event.session)
        self._suggested = Note("suggested", event.session)

    def started(self) -> Reply:
        """After compaction the model may have lost what it was told, so it is told again."""
        self._note.forget()
        self._suggested.forget()
        news, resumed = self.news(), self._event.text("source") in ("startup", "resume")
        news = news or (self._session.context() if self._has_open_steps() else None)
        return self._event.context(news, self._session.restart_notice() if resumed else None)

    def prompted(self) -> Reply:
        prompt = self._event.text("prompt")
        if self._event.is_host_text or _digest(prompt) in self._scheduled.read():
            return self._event.context(self.news())
        self._session.new_turn()
        return self._event.context(self.news(), self._suggestions(prompt))

    def delegating(self) -> Reply:
        """F10."""
        return self._event.context(self._session.context())

    def stopping(self) -> Reply:
        if prompts := [str(cron.get("prompt")) for cron in self._event.each("session_crons")]:
            self._scheduled.write(**dict.fromkeys(map(_digest, prompts), "due"))
        nudge = self._session.stop_nudge()
        return {"decision": "block", "reason": nudge} if nudge else {}

    def news(self) -> str | None:
        """The reminder, unless it was the last one given: each stays in the transcript."""
        reminder, told = self._session.reminder(), self._note.read().get("told")
        # A reminder hides a store's failure, and that must not pass for an idle session.
        idle = not reminder and not self._has_open_steps()
        digest = _digest(reminder or "")
        self._note.write(
            told=digest, idle="yes" if idle else "", plan=self._now.plan, store=self._now.store
        )
        return None if digest == told else reminder

    def _has_open_steps(self) -> bool:
        return any(step.status in OPEN for step in self._session.todo())

    def _suggestions(self, prompt: str) -> str | None:
        """Each protocol once, and none while a run is open."""
        before = self._suggested.read()
        found = [entry for entry in self._engine.catalog.match(prompt) if entry.id not in before]
        if not found or self._session.status():
            return None
        self._suggested.write(**before, **dict.fromkeys([entry.id for entry in found], "yes"))
        lines = [
            f'- "{one_line(each.name)}" {one_line(each.description)}'.strip() for each in found
        ]
        return "\n".join([_SUGGESTION, *lines, _HOW_TO_START])


def _left_behind(engine: Engine, session_id: str) -> Reply:
    run = engine.session(session_id).status()
    if run is None:
        return {}
    return {
        "systemMessage": f'The cleared conversation left "{one_line(run.name)}" open '
        f"(run {run.id[:8]})."
    }


def _digest(text: str) -> str:
    return derived_id(text.strip().encode(errors="replace").decode())
