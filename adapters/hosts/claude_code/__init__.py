"""What only Claude Code has: its background tasks and its transcripts."""
