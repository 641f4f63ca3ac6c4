import subprocess
import sys

PROGRAM = """
import logging, sys, time
from concurrent.futures import ThreadPoolExecutor
from bythebook.logs import log

def log_during_the_import():
    while "structlog" not in sys.modules:
        time.sleep(0)
    log("second", logging.WARNING)

logging.basicConfig(stream=sys.stdout)
with ThreadPoolExecutor() as pool:
    second = pool.submit(log_during_the_import)
    log("first", logging.WARNING)
    second.result()
"""


def test_a_thread_can_log_while_another_is_still_importing_structlog():
    """The sweep's threads are often the first to log."""
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True, timeout=60)
    assert ("first" in printed, "second" in printed) == (True, True)
