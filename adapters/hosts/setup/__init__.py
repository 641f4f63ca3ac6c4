"""Putting our hooks and our server into a coding agent's settings, and checking them."""
