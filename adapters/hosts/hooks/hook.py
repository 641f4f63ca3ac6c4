"""`bythebook hook HOST`. It loads an engine only if it needs one and no MCP server lends it one."""

# pathlib is slow to load.
# ruff: noqa: PTH109, PTH110, PTH123

import gc
import json
import os
import sys

from bythebook.adapters import locations
from bythebook.adapters.hosts import memos
from bythebook.adapters.hosts.hooks import identity, relay
from bythebook.adapters.hosts.hooks.event import Event, Reply
from bythebook.adapters.hosts.hooks.glance import glance, needs_engine, seen_memo
from bythebook.adapters.hosts.hooks.hosts import CLAUDE_CODE, COPILOT, HOSTS, Host


def run_and_exit(arguments: list[str]) -> None:
    """The process is brief, so collecting its garbage and tidying up would only be a delay."""
    gc.disable()
    try:
        main(arguments)
        sys.stdout.flush()
    finally:
        os._exit(0)


def main(arguments: list[str]) -> None:
    """Whatever goes wrong, the turn carries on: another exit code could trap the agent."""
    event = None
    try:
        named, options = _parse(arguments)
        fields = json.loads(sys.stdin.buffer.read().decode("utf-8-sig", "replace"))
        # Copilot CLI also runs the hooks in Claude Code's settings.
        is_borrowed = named is CLAUDE_CODE and COPILOT.project_variable in os.environ
        event = identity.in_its_conversation(Event(COPILOT if is_borrowed else named, fields))
        identity.enter_project(event.host)
        is_ours = event.kind and not (is_borrowed and _copilot_has_its_own())
        reply = _answer(event, options) if is_ours else {}
    except Exception as error:
        reply = _failure(event, error)
    if reply:
        print(json.dumps(reply))


def _failure(event: Event | None, error: Exception) -> Reply:
    problem = f"bythebook's hook did nothing: {error} (`bythebook doctor` checks the set-up)"
    print(problem, file=sys.stderr)
    if event and event.kind == "before_tool" and not event.is_our_tool:
        return event.deny(f"Refused, since this call could not be judged. {problem} Tell the user.")
    # Hosts hide stderr. The user hears of it once, and not at every step.
    return {"systemMessage": problem} if event and event.kind == "start" else {}


def _answer(event: Event, options: dict[str, str]) -> Reply:
    if event.kind == "compact":
        seen_memo(event.session).forget()  # so the reminder is given again
        return {}
    if event.kind == "before_tool" and event.is_our_tool:
        identity.announce_call(event)
        if event.host.tells_of_failures:
            return {}
    if event.kind == "after_tool" and event.call_id:
        event = identity.where_it_began(event)
        identity.call_memo(event).forget()
    previous = _begin(event) if event.kind == "start" else ""

    db = options.get("--db") or locations.default_store()
    user = options.get("--user") or locations.default_user()
    cap = options.get("--stop-cap") or os.environ.get("BYTHEBOOK_STOP_CAP", "")
    now = glance(db, user, event)
    if not (event.may_reach_us or needs_engine(event, now, previous)):
        return {}
    question = relay.HookQuestion(event=event, now=now, stop_cap=cap, previous=previous)
    question.store, question.names_store, question.project = db, "--db" in options, os.getcwd()
    for process in identity.likely_hosts(event.host):
        if (reply := relay.ask(relay.address(process, db, user), question)) is not None:
            return reply

    from bythebook.adapters.hosts.hooks.answers import answer, open_engine

    with open_engine(db, options.get("--user")) as engine:
        return answer(engine, question)


def _begin(event: Event) -> str:
    """Returns the conversation that the host's process had until now, if any."""
    memos.forget_old()
    if event.host is CLAUDE_CODE and (exports := os.environ.get("CLAUDE_ENV_FILE")):
        from shlex import quote

        with open(exports, "a", encoding="utf-8") as file:  # read before each shell command
            file.write(f"export BYTHEBOOK_SESSION={quote(event.session)}\n")
    return identity.announce_session(event)


def _copilot_has_its_own() -> bool:
    return any(os.path.exists(COPILOT.files(scope, ".")[0]) for scope in ("project", "user"))


def _parse(arguments: list[str]) -> tuple[Host, dict[str, str]]:
    """By hand, since loading a parser would double the time that most hooks take."""
    options, words, rest = {}, [], iter(arguments)
    for word in rest:
        name, equals, value = word.partition("=")
        if name in ("--db", "--user", "--stop-cap"):
            options[name] = value if equals else next(rest, "")
        elif word != "--json":
            words.append(word)
    if len(words) != 2 or words[1] not in HOSTS:
        raise ValueError(f"its usage is: bythebook hook {'|'.join(HOSTS)} [--db DB] [--stop-cap N]")
    return HOSTS[words[1]], options
