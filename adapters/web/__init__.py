"""The web pages. They show what the engine says and pass on what a person does; no rule is here."""
