"""Running a protocol's commands and checks, on whichever machine. It knows nothing of the store."""
