"""The `bythebook` command."""

import atexit
import gc
import sys


def main() -> None:
    if _is_hook(sys.argv[1:]):
        from bythebook.adapters.hosts.hooks import hook

        hook.run_and_exit(sys.argv[1:])
    else:
        # Starting makes many objects and no garbage, and at the end there is no need to look.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
        from bythebook.adapters.cli import signals
        from bythebook.adapters.cli.root import bythebook

        signals.unwind_on_ending()
        bythebook(prog_name="bythebook")


def _is_hook(arguments: list[str]) -> bool:
    """A hook goes round click, which is slow to load and exits with 2, a block, on bad usage."""
    pairs = zip(["", *arguments], arguments, strict=False)
    words = [word for before, word in pairs if before != "--db" and not word.startswith("-")]
    return words[:1] == ["hook"] and not {"-h", "--help"}.intersection(arguments)
