"""The git commit that a run's folder had checked out."""

import re
from typing import Annotated

from pydantic import Field

from bythebook.domain.documents import Value

HEAD = "HEAD"  # among an approval's pins, it stands for that commit
COMMIT = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")
ObjectId = Annotated[str, Field(pattern=f"^({COMMIT.pattern})$")]  # of a commit or a tree


class Checkout(Value):
    commit: ObjectId
    clean: bool | None = None  # with none, the tree was not looked at
    content: ObjectId | None = None  # the tree that a commit of all its files would have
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
