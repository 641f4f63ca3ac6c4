"""A session: one agent conversation, or one person at a terminal."""
