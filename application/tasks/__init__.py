"""Background and child tasks: recording what a host says, and settling what a turn left running."""
