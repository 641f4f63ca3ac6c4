"""The public home of the reader of Claude Code's background tasks."""

from bythebook.adapters.hosts.claude_code.tasks import (
    HOST,
    child_history,
    feed,
    newest_turn,
    read_message,
    read_transcript,
)

__all__ = ["HOST", "child_history", "feed", "newest_turn", "read_message", "read_transcript"]
