"""The git commit that a run's folder had checked out."""

import re

from pydantic import Field

from bythebook.domain.documents import Value

HEAD = "HEAD"  # among an approval's pins, it stands for that commit
COMMIT = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")


class Checkout(Value):
    commit: str = Field(pattern=f"^({COMMIT.pattern})$")
    clean: bool | None = None  # with none, the tree was not looked at
    reported: bool = False  # it is the word of a server's client, and the engine did not see it

    def __str__(self) -> str:
        changes = {None: "", True: ", with a clean tree", False: ", with uncommitted changes"}[
            self.clean
        ]
        return f"commit {self.commit}{changes}{', as its client reported' * self.reported}"


def pin(commit: str, clean: bool | None) -> str:
    """The line that an approval shows for it, beside those of its pinned files."""
    tree = {
        None: " (any uncommitted changes were not looked for)",
        True: "",
        False: " (and uncommitted changes, which are not shown)",
    }
    return f"{commit}  {HEAD}{tree[clean]}"
