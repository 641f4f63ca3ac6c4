"""The public home of the runner for the OpenAI Agents SDK."""

from bythebook.adapters.extras import needs

with needs("openai-agents"):
    from bythebook.adapters.hosts.frameworks.openai_agents.runner import ByTheBook
    from bythebook.adapters.hosts.frameworks.sessions import GateWarning

__all__ = ["ByTheBook", "GateWarning"]
