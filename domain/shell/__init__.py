"""What a shell line would run, and what its exit status says, told without running it."""
