"""Optional parts of the package, and what to say when one is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager


class MissingExtra(ImportError):
    """Its text names the command that installs the extra."""

    code = "missing_extra"


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Goes around the imports that an extra provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"This needs bythebook's {extra!r} extra ({error}). "
            f"Install it with: pip install {_requirement(extra)}",
            name=error.name,
        ) from None


def _requirement(extra: str) -> str:
    """Names the path or git URL that this copy came from, since a bare name would ask an index."""
    import json
    import shlex
    from importlib.metadata import distribution

    origin = json.loads(distribution("bythebook").read_text("direct_url.json") or "{}")
    vcs = f"{origin['vcs_info']['vcs']}+" if "vcs_info" in origin else ""
    source = f" @ {vcs}{origin['url']}" if origin else ""
    return shlex.quote(f"bythebook[{extra}]{source}")
