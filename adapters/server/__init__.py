"""The team server: one catalog and one log, for callers that hold a token and no password."""
