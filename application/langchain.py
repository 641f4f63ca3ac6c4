"""The public home of the LangChain middleware."""

from bythebook.adapters.extras import needs

with needs("langchain"):
    from bythebook.adapters.hosts.frameworks.langchain import ByTheBook

__all__ = ["ByTheBook"]
