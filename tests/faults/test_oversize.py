"""A host makes a call whose verdict is slow to come, so no input may take long or much memory."""

import json
import subprocess
import sys

from support.programs import oversize


def test_what_is_far_past_a_limit_is_refused_under_a_cap_on_memory():
    ran = subprocess.run([sys.executable, oversize.__file__], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    said = dict(map(json.loads, ran.stdout.splitlines()))
    wrong = {name for name, (_, words) in oversize.CASES.items() if words not in said[name]}
    assert {name: said[name] for name in wrong} == {}
    assert said["many words"].startswith("Refused: A command")
