"""A Hypothesis state machine that compares the engine with a plain model of its rules."""
