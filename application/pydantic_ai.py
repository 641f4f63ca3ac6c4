"""The public home of the pydantic-ai capability."""

from bythebook.adapters.extras import needs

with needs("pydantic-ai"):
    from bythebook.adapters.hosts.frameworks.pydantic_ai import ByTheBook
    from bythebook.adapters.hosts.frameworks.sessions import GateWarning

__all__ = ["ByTheBook", "GateWarning"]
