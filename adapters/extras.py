"""Optional parts of the package, and what to say when one is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager


class MissingExtra(ImportError):
    code = "missing_extra"


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Goes around the imports that an extra provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"This needs bythebook's {extra!r} extra ({error}). Install bythebook again as you "
            f'did before, and add the extra, as in: pip install ".[{extra}]"',
            name=error.name,
        ) from None
