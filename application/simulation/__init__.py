"""The real engine in a made-up world: no file, no real command and no real time."""
