"""A private PgBouncer in transaction mode. It is found, or installed, and started."""

import shutil
import socket
import subprocess

from support.helpers import wait_until
from support.postgres import free_port, installed, server_folder

HOW_TO_INSTALL = "These tests need PgBouncer: apt-get install pgbouncer, or brew install pgbouncer."

# Round robin, so that one client's statements really land on different server connections.
SETTINGS = """\
[databases]
* = host=127.0.0.1 port={server_port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = trust
auth_file = users
logfile = log
pool_mode = transaction
default_pool_size = 3
min_pool_size = 3
server_round_robin = 1
"""


def _find():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


class PgBouncer:
    def __init__(self, server):
        self._server = server
        self.port = free_port()

    def __enter__(self):
        program = installed(_find, "pgbouncer", HOW_TO_INSTALL)
        self._folder, as_owner = server_folder()
        for name, text in {
            "users": '"postgres" ""\n',
            "settings.ini": SETTINGS.format(server_port=self._server.port, port=self.port),
        }.items():
            (self._folder / name).write_text(text)
            (self._folder / name).chmod(0o644)
        self._process = subprocess.Popen([program, "--quiet", "settings.ini"], **as_owner)
        wait_until(self._listens)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)

    def new_database(self):
        return self._server.new_database().replace(f":{self._server.port}/", f":{self.port}/")

    def _listens(self):
        assert self._process.poll() is None, "PgBouncer did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
