"""Workers, real faults, and an outside judge. `make chaos` runs it."""
