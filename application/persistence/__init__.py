"""Between the rules and the store: loading streams, and committing what was decided."""
