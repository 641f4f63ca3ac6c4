"""A loopback proxy in front of a test's own Postgres, which can lose what passes through it."""

import select
import socket
import threading
from collections import Counter, deque
from contextlib import suppress

REQUEST, ANSWER = "request", "answer"
_COMMIT = b'{"schema":'  # how every event's state begins


class Proxy:
    """`cut(REQUEST)` drops the next commit on its way in, and `cut(ANSWER)` its acknowledgement."""

    def __init__(self, server_port):
        self._server = ("127.0.0.1", server_port)
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=128)
        self.port = self._listener.getsockname()[1]
        self._planned = deque()
        self._losing = threading.Lock()
        self.cuts = Counter()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def url(self, direct):
        return direct.replace(f":{self._server[1]}/", f":{self.port}/")

    def cut(self, what, then=lambda: None):
        """`then` is called once the message is lost, before the client can find out."""
        self._planned.append((what, then))

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                with self._losing:  # a client that has tired of waiting must not look meanwhile
                    threading.Thread(target=self._relay, args=(client,), daemon=True).start()

    def _relay(self, client):
        with suppress(OSError), client, socket.create_connection(self._server) as server:
            other = {client: server, server: client}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                source = select.select(other, [], [])[0][0]
                if not (data := source.recv(1 << 20)):
                    return
                if self._planned and source is client and _COMMIT in data:
                    with suppress(IndexError):  # another connection took it first
                        self._lose(*self._planned.popleft(), data, server)
                        return
                other[source].sendall(data)

    def _lose(self, what, then, commit, server):
        with self._losing:
            if what == ANSWER:
                server.sendall(commit)
                server.recv(1 << 20)
            then()
        self.cuts[what] += 1
