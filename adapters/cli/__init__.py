"""The `bythebook` command."""


def main() -> None:
    from bythebook.adapters.cli.root import bythebook

    bythebook(prog_name="bythebook")
