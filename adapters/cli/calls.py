"""The agent's own tool calls: what would happen to one, and what happened to those that it made."""

import json
import re

import click

from bythebook.adapters.cli import options, render, terminal
from bythebook.adapters.cli.command import Exit, Invocation, command, require_store
from bythebook.domain.text import one_line
from bythebook.projections.calls import Call

_TOOL_AND_JSON = re.compile(r"(?s)\s*([\w.:-]+)\s+(\{.*)")
_EXITS = {"allowed": Exit.DONE, "refused": Exit.REFUSED, "would ask": Exit.HELD}


@command('explain "git push --force"', """explain refund '{"amount": 500}'""", in_session=True)
@click.argument("call", nargs=-1, required=True, type=click.UNPROCESSED)
def explain(cli: Invocation, call: tuple[str, ...]) -> Exit:
    """Say what would happen to CALL now, and by which rule. Nothing is recorded.

    CALL is a shell line, or a tool's name and its arguments as JSON. It exits 0 if the call is
    allowed, 1 if it is refused, and 3 if somebody would be asked.
    """
    require_store(cli.store)
    tool, args = "Bash", {"command": " ".join(call)}
    if named := _TOOL_AND_JSON.fullmatch(args["command"]):
        try:
            tool, args = named[1], json.loads(named[2])
        except ValueError as error:
            if named[2].startswith('{"'):
                raise click.UsageError(f"The arguments are not JSON: {error}") from None
    verdict = cli.session.explain(tool, args)
    said = "would ask" if verdict.asks else "refused" if verdict.text else "allowed"
    lines = [
        f"{said.capitalize()}, by {verdict.rule}."
        if verdict.rule
        else "Allowed. No rule is about it."
    ]
    lines += [verdict.text] if said == "refused" and verdict.text else []
    lines += ["That rule only observes, and would refuse it."] * verdict.would_refuse
    cli.show({"verdict": said, "rule": verdict.rule, "text": verdict.text}, *lines)
    return _EXITS[said]


explain.context_settings["ignore_unknown_options"] = True  # they are the call's own


@command("calls --session chat-1", "calls b51ab7bc", in_session=True)
@options.optional_run
@click.option("--of", metavar="USER", help="Whose session it is, if several have its name.")
def calls(cli: Invocation, run_id: str | None, of: str | None) -> None:
    """List the calls of a session that a rule was about, or all those of RUN.

    With neither, list what each rule has refused, and in which sessions.
    """
    require_store(cli.store)
    audit = cli.engine.audit
    if run_id is None and cli.session_id is None:
        tallies = audit.refusals()
        rows = [(t.rule, t.refused, t.would_refuse, t.user, t.session) for t in tallies]
        header = ("RULE", "REFUSED", "WOULD REFUSE", "USER", "SESSION")
        cli.show(
            tallies, *terminal.table([header, *rows]) if rows else ["No rule has refused a call."]
        )
        return
    found = audit.calls(run_id) if run_id else audit.calls(session=cli.session_id, user=of)
    cli.show(found, *call_lines(found) or ["No such call is on record."])


def call_lines(found: list[Call]) -> list[str]:
    return terminal.table([("WHEN", "OUTCOME", "RULE", "CALL"), *map(_row, found)]) if found else []


def _row(call: Call) -> tuple[object, ...]:
    marks = ", would refuse" * call.would_refuse + ", in spite of it" * call.despite_lock
    marks += f", approved by {' and '.join(call.approved_by)}" * bool(call.approved_by)
    marks += {"approved": ", the user agreed", "prompt": ", after a prompt"}.get(
        call.consent or "", ""
    )
    marks += {"approval": ", held", "rejected": ", rejected"}.get(call.cause or "", "")
    text = call.summary or (json.dumps(call.args, ensure_ascii=False) if call.args else "")
    return (
        render.when(call.at),
        call.outcome + marks,
        call.rule or "-",
        f"{call.tool} {one_line(text)}",
    )
