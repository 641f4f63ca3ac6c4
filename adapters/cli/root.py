"""The list of commands. A command's module loads only when it is called, so `--help` is quick."""

from importlib import import_module

import click
from click.shell_completion import CompletionItem

from bythebook.adapters.cli.examples import FIRST_STEPS

# Section, then name: (module, summary). The function has the command's name.
COMMANDS = {
    "Catalog": {
        "init": ("catalog_files", "Give this folder a store and a first protocol."),
        "new": ("catalog_files", "Write a small protocol for you to edit."),
        "lint": ("catalog_files", "Report problems in documents."),
        "simulate": ("simulate", "Show where each branch, failure and crash leads."),
        "convert": ("catalog_files", "Write any document in our own format."),
        "add": ("catalog_files", "Add documents, or new versions of them."),
        "search": ("catalog", "Find or list skills and protocols."),
        "match": ("catalog", "Suggest protocols for a user's message."),
        "show": ("catalog", "Print an entry, at any version."),
        "history": ("catalog", "List an entry's versions."),
        "diff": ("catalog", "Compare two versions, step by step."),
        "retire": ("catalog", "Stop an entry from being found or started."),
        "propose": ("catalog_files", "Propose a document, for somebody to accept."),
        "proposals": ("catalog", "Show what is proposed, with diffs."),
        "accept": ("catalog", "Accept a proposal."),
        "reject": ("catalog", "Reject a proposal."),
        "sync": ("catalog", "Sync shared entries with another store."),
    },
    "A run, step by step": {
        "start": ("session", "Start a protocol in this session."),
        "status": ("session", "Show a run and its current step."),
        "todo": ("session", "List this session's steps."),
        "done": ("session", "Close a step, with evidence."),
        "skip": ("session", "Skip a step that is already done, or does not apply."),
        "decide": ("session", "Answer the run's question."),
        "redo": ("session", "Go back to a closed step."),
        "finish": ("session", "End the run as done, with a report."),
        "cancel": ("session", "End a run that is no longer wanted."),
        "fail": ("session", "End a run that cannot be done."),
        "reminder": ("session", "Print what an agent is told on each turn."),
        "call": ("session", "Call an agent's tool."),
    },
    "Executor and holds": {
        "run": ("executor", "Start a protocol and drive it to its end."),
        "resume": ("executor", "Carry on with a run that was held or interrupted."),
        "worker": ("worker", "Drive the runs that are queued on Temporal."),
        "holds": ("operator", "List what is waiting for a person."),
        "answer": ("operator", "Answer a hold."),
        "waive": ("operator", "Excuse a step or a post-check."),
        "note": ("operator", "Add a remark or a correction to a run."),
        "move": ("operator", "Name another folder for a run's commands."),
        "field": ("operator", "Set a field that a run waits for."),
        "sweep": ("operator", "Wake the runs whose fields are set."),
        "role": ("operator", "Show or set which roles may run commands."),
        "group": ("operator", "Show or change a group of approvers."),
    },
    "Long work": {
        "context": ("long_work", "Print what a fresh model needs for the current step."),
        "feedback": ("long_work", "Give feedback on a step."),
        "hand-over": ("long_work", "Move an open run to another session."),
        "tasks": ("long_work", "Show a session's background tasks."),
        "settle": ("long_work", "Recover the endings of background tasks."),
    },
    "Audit": {
        "runs": ("audit", "List runs, newest first."),
        "log": ("audit", "Show who did what in a run, and on what evidence."),
        "replay": ("audit", "Show a session as it was at an event or a time."),
        "stats": ("audit", "Show outcomes, durations and troublesome steps."),
        "verify": ("audit_proof", "Check that nobody has touched the store, or a bundle."),
        "checkpoint": ("audit_proof", "Sign the record as it is now."),
        "export": ("audit_proof", "Write a run as a bundle or as a report."),
        "attachment": ("audit_proof", "Save a file that is attached to a run."),
        "erase": ("audit_upkeep", "Remove a run's or a session's free text."),
        "copy": ("audit_upkeep", "Copy the store to another, and verify it."),
        "rebuild": ("audit_upkeep", "Rebuild the projections from the events."),
        "feed": ("audit_feed", "Print every event from a cursor on."),
        "spans": ("audit_feed", "Send ended runs to an OpenTelemetry collector."),
    },
    "Agents' hosts": {
        "install": ("hosts", "Set up a coding agent's hooks and MCP server."),
        "uninstall": ("hosts", "Take them out again."),
        "doctor": ("doctor", "Check the store, the version and that set-up."),
        "mcp": ("hosts", "Serve MCP on stdin and stdout."),
        "hook": ("hosts", "Answer a hook's event. The coding agent runs this."),
    },
    "Team server": {
        "serve": ("server", "Serve the API, MCP and the web pages."),
        "token": ("server", "Make, list and revoke tokens."),
        "demo": ("demo", "Fill a scratch store to look at; with --serve, in a browser."),
    },
}
_MODULES = {name: module for section in COMMANDS.values() for name, (module, _) in section.items()}
_SUMMARIES = {name: text for section in COMMANDS.values() for name, (_, text) in section.items()}
# What people guess, and what they were looking for.
_GUESSES = {
    "abort": "cancel",
    "approve": "answer HOLD approve",
    "continue": "resume",
    "delete": "retire",
    "help": "--help",
    "import": "add",
    "list": "search, or bythebook runs",
    "ls": "search, or bythebook runs",
    "remove": "retire",
    "stop": "cancel",
    "validate": "lint",
    "version": "--version",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in _MODULES:
            return None
        module = import_module(f"bythebook.adapters.cli.{_MODULES[name]}")
        command: click.Command = getattr(module, name.replace("-", "_"))
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.NoSuchCommand as error:  # it knows no names, as none is loaded
            name = error.command_name
            if name in _GUESSES:
                ctx.fail(f"{error.message} Try: bythebook {_GUESSES[name]}")
            raise click.NoSuchCommand(name, possibilities=_MODULES, ctx=ctx) from None

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem[str]]:
        names = [name for name in _SUMMARIES if name.startswith(incomplete)]
        commands = [CompletionItem(name, help=_SUMMARIES[name]) for name in names]
        return commands + click.Command.shell_complete(self, ctx, incomplete)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples"):
            for example, purpose in FIRST_STEPS:
                formatter.write(f"  bythebook {example:<18}# {purpose}\n")

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name, summary) for name, (_, summary) in section.items()])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="bythebook")
@click.option("--db", hidden=True)
@click.option("--json", "as_json", is_flag=True, hidden=True)
def bythebook(db: str | None, as_json: bool) -> None:
    """Run procedures exactly as agreed, and prove what ran.

    Every command takes --db and --json. It exits with 0 when done, 1 if refused or failed, 2 on
    bad usage, 3 if the run is held, 4 if the store is unavailable and 5 if the run is busy.
    """
