"""Optional parts of the package, and what to say when one is not installed."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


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
            f"Install it with: {_install_command(extra)}",
            name=error.name,
        ) from None


def _install_command(extra: str) -> str:
    """For whichever installer looks after this environment: a plain pip would fill another."""
    import tomllib
    from importlib.util import find_spec

    home = Path(sys.prefix)
    if (receipt := home / "uv-receipt.toml").is_file():
        asked = tomllib.loads(receipt.read_text()).get("tool", {}).get("requirements", [])
        kept = [e for each in asked if each["name"] == "bythebook" for e in each.get("extras", ())]
        return f"uv tool install {_requirement(*kept, extra)}"  # it drops those that go unnamed
    if (home / "pipx_metadata.json").is_file():
        return f"pipx runpip bythebook install {_requirement(extra)}"
    python = shlex.quote(sys.executable)
    installer = f"{python} -m pip install" if find_spec("pip") else f"uv pip install -p {python}"
    return f"{installer} {_requirement(extra)}"


def _requirement(*extras: str) -> str:
    """Names the path or git URL that this copy came from, since a bare name would ask an index."""
    import json
    from importlib.metadata import distribution

    origin = json.loads(distribution("bythebook").read_text("direct_url.json") or "{}")
    source = f" @ {origin['url']}" if origin else ""
    if vcs := origin.get("vcs_info"):
        revision = f"@{vcs['requested_revision']}" if "requested_revision" in vcs else ""
        source = f" @ {vcs['vcs']}+{origin['url']}{revision}"
    return shlex.quote(f"bythebook[{','.join(dict.fromkeys(extras))}]{source}")
