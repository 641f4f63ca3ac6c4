"""A made-up team's month of work, to look at. It goes through the engine, but no command is run."""
