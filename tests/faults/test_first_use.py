"""What is loaded on first use, when a new process has several first uses at once."""

import subprocess
import sys

_RACE = """
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import util
from bythebook.domain import expressions

find = util.find_spec
util.find_spec = lambda *given: time.sleep(0.2) or find(*given)  # so that the threads overlap
with ThreadPoolExecutor(4) as pool:
    print(*pool.map(lambda n: expressions.compiled(f"{n} + 1").value({}), range(4)))
"""


def test_threads_may_evaluate_their_first_expressions_together():
    ran = subprocess.run([sys.executable, "-c", _RACE], capture_output=True, text=True)
    assert (ran.stdout, ran.stderr) == ("1 2 3 4\n", "")
