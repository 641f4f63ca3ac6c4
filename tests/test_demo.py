import subprocess
import sys
from pathlib import Path

DEMO = Path(__file__).parents[1] / "examples" / "demo.py"


def test_the_demo_refuses_early_calls_survives_a_kill_and_names_the_version_that_ran():
    shown = subprocess.run([sys.executable, DEMO], capture_output=True, text=True)
    assert shown.returncode == 0, shown.stderr
    story, log = shown.stdout.split("The log names the version that ran")
    assert "Release version 2" in story
    assert "It ended with SIGKILL" in story
    assert "Release version 1" in log
    assert log.count("was refused") == 3
