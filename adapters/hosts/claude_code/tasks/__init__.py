"""Claude Code's background tasks and sub-agents, read from its messages, hooks and transcripts."""

from bythebook.adapters.hosts.claude_code.tasks.hooks import feed
from bythebook.adapters.hosts.claude_code.tasks.messages import HOST, read_message
from bythebook.adapters.hosts.claude_code.tasks.replay import child_history, newest_turn
from bythebook.adapters.hosts.claude_code.tasks.transcripts import read_transcript

__all__ = ["HOST", "child_history", "feed", "newest_turn", "read_message", "read_transcript"]
