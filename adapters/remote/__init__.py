"""An engine that is really a team server, reached with a token. No rule is decided here."""
