"""What is done to a run, whichever session it is in: commands, holds, leases, the executor."""
