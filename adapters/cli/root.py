"""The list of commands. A command's module loads only when it is called, so `--help` is quick."""

from importlib import import_module

import click
from click.shell_completion import CompletionItem

# By module: a title, and its commands. The function has the command's name.
_SECTIONS = {
    "documents": ("Documents", "init new lint convert add propose"),
    "simulate": ("Trying one out", "simulate"),
    "catalog": ("Catalog", "search match show history diff retire proposals accept reject sync"),
    "session": ("Step by step", "start status todo done skip decide redo finish cancel fail"),
    "calls": ("Locks and policies", "explain calls"),
    "long_work": ("Agents' work", "reminder call context feedback hand-over tasks settle"),
    "executor": ("Executor", "run resume"),
    "operator": ("Operators", "holds answer waive note move field sweep role group"),
    "audit": ("What happened", "runs log replay stats feed spans"),
    "proof": ("Proof and upkeep", "verify checkpoint attest export attachment erase copy rebuild"),
    "hosts": ("Agents' hosts", "install uninstall doctor mcp hook"),
    "server": ("Servers", "serve token demo worker"),
}
COMMANDS = {module: names.split() for module, (_, names) in _SECTIONS.items()}
_MODULES = {name: module for module, names in COMMANDS.items() for name in names}
_MOST_NEEDED = {
    "init": "Give this folder a store and a first protocol.",
    "add": "Add documents, such as the runbooks that you have.",
    "search": "Find or list what has been added.",
    "explain": "Say whether an agent's call would be refused, and why.",
    "run": "Start a protocol and drive it to its end.",
    "status": "Show a run and its current step.",
    "holds": "List what is waiting for a person.",
    "answer": "Answer a hold.",
    "runs": "List runs, newest first.",
    "log": "Show who did what in a run, and on what evidence.",
    "install": "Set up a coding agent's hooks and MCP server.",
    "serve": "Serve the API, MCP and the web pages.",
}
_FIRST_STEPS = ("init", "add protocols/", 'run "Say hello"', "run --help")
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
        names = [name for name in _MODULES if name.startswith(incomplete)]
        commands = [CompletionItem(name, help=_MOST_NEEDED.get(name)) for name in names]
        return commands + click.Command.shell_complete(self, ctx, incomplete)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples"):
            for example in _FIRST_STEPS:
                formatter.write(f"  bythebook {example}\n")

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands to begin with"):
            formatter.write_dl(list(_MOST_NEEDED.items()))
        with formatter.section("All commands"):
            formatter.write_dl(list(_SECTIONS.values()))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="bythebook")
@click.option("--db", hidden=True)
@click.option("--json", "as_json", is_flag=True, hidden=True)
def bythebook(db: str | None, as_json: bool) -> None:
    """Run procedures exactly as agreed, and prove what ran.

    Every command takes --db and --json. It exits with 0 when done, 1 if refused or failed, 2 on
    bad usage, 3 if the run is held, 4 if the store is unavailable and 5 if the run is busy.
    """
