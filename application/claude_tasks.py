"""The public home of the reader of Claude Code's background tasks."""

from bythebook.adapters.hosts.claude_code.feed import feed
from bythebook.adapters.hosts.claude_code.messages import HOST, read_message
from bythebook.adapters.hosts.claude_code.transcripts import (
    child_history,
    newest_turn,
    read_transcript,
)

__all__ = ["HOST", "child_history", "feed", "newest_turn", "read_message", "read_transcript"]
