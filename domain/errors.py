"""The two ways in which a call fails: the rules said no, or the store did not answer."""


class Refused(Exception):
    """A rule forbids the command. No step, run or catalog entry has changed.

    `code` is stable, for programs. The message says why, and what to do next.
    """

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class StoreUnavailable(Exception):
    """The store cannot be reached, is busy or cannot be used. No run fails because of it."""

    code = "store_unavailable"
