"""What makes, loads and reads the golden stores of tests/release/golden."""

from pathlib import Path

HOME = Path(__file__).parents[1] / "release" / "golden"
