"""A private Temporal development server, for tests and benchmarks. It is found, or installed."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from support import conda
from support.helpers import wait_until
from support.postgres import free_port

HOW_TO_INSTALL = (
    "These tests need Temporal's command line program, `temporal`, on PATH. Install it (brew "
    "install temporal, or conda-forge's temporalio-cli), or install micromamba and they fetch it."
)


class Temporal:
    """Use it as a context manager. Unless `durable`, it keeps its state in memory."""

    def __init__(self, durable=False, options=()):
        self.program = conda.program("temporal", "temporalio-cli", HOW_TO_INSTALL)
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.folder = Path(tempfile.mkdtemp(prefix="bythebook-temporal-"))
        self._options = [*options, *(["--db-filename", self.folder / "state.db"] * durable)]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    @property
    def environment(self):
        """What points a client at this server, and at no profile of the developer's."""
        config = str(self.folder / "temporal.toml")
        return {"TEMPORAL_ADDRESS": self.address, "TEMPORAL_CONFIG_FILE": config}

    def start(self):
        log = self.folder / "log"
        serve = ["server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(self.port)]
        others = {name: value for name, value in os.environ.items() if "TEMPORAL" not in name}
        with log.open("w") as output:
            self._process = subprocess.Popen(
                [self.program, *serve, *self._options],
                env=others | self.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        try:  # it prints its address once it is ready
            wait_until(lambda: self._process.poll() is not None or " Server: " in log.read_text())
        except BaseException:
            self.stop()
            raise
        if self._process.poll() is not None:
            raise RuntimeError(f"Temporal did not start:\n{log.read_text()}")

    def stop(self):
        """At once, as in a crash."""
        self._process.kill()
        self._process.wait()
