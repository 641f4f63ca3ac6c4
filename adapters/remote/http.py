"""HTTP to one server, over connections that are kept open.

The standard library connects, and llhttp reads the answers. A general client costs several times
what a step does, and may send a request again unasked.
"""

import select
from base64 import b64encode
from collections.abc import Mapping
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from socket import socket
from ssl import PROTOCOL_TLS_CLIENT
from typing import NamedTuple
from urllib.parse import SplitResult, quote, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import httptools
import truststore

from bythebook.adapters.remote import LOOPBACK


class Unreached(OSError):
    """The request was never sent."""


class Request(NamedTuple):
    verb: str
    target: str  # this and the headers are already encoded
    body: bytes
    headers: Mapping[str, str]
    timeout: float


class Response:
    """The next answer on a connection. The parser calls the methods that begin with `on_`."""

    def __init__(self, connection: socket) -> None:
        self.headers: dict[bytes, bytes] = {}
        self.body, self.status, self.keeps_alive = bytearray(), 0, False
        self._parser = httptools.HttpResponseParser(self)
        while self.status < 200:
            if not (data := connection.recv(65536)):  # which ends an answer that gave no length
                self.status = self._parser.get_status_code()
                if not self.status or self.headers.keys() & {
                    b"content-length",
                    b"transfer-encoding",
                }:
                    raise ConnectionError("it closed the connection")
                return
            try:
                self._parser.feed_data(data)
            except httptools.HttpParserError:
                raise ConnectionError("its answer is not HTTP") from None

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value

    def on_body(self, data: bytes) -> None:
        self.body += data

    def on_message_complete(self) -> None:
        self.status = self._parser.get_status_code()
        self.keeps_alive = self._parser.should_keep_alive()


class Pool:
    def __init__(self, url: SplitResult, timeout: float) -> None:
        self._url, self._timeout, self._idle = url, timeout, list[socket]()
        self._prefix, self._head = (
            quote(url.path, "/%"),
            f"Host: {url.netloc.encode('idna').decode()}\r\n",
        )
        self._proxy, self._login = _proxy_for(url)
        if self._proxy and url.scheme == "http":
            self._prefix = url.geturl()
            self._head += "".join(f"{name}: {text}\r\n" for name, text in self._login.items())

    def exchange(self, request: Request) -> Response:
        verb, target, body, headers, timeout = request
        lines = "".join([f"{name}: {text}\r\n" for name, text in headers.items()])
        head = f"{verb} {self._prefix}{target} HTTP/1.1\r\n{self._head}{lines}"
        connection = self._open()
        try:
            connection.settimeout(timeout)
            connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
            response = Response(connection)
        except BaseException:
            connection.close()
            raise
        if response.keeps_alive:
            self._idle.append(connection)
        else:
            connection.close()
        return response

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _open(self) -> socket:
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                return self._connect()
            (news := select.poll()).register(connection, select.POLLIN)
            if not news.poll(0):  # or else the server has closed it meanwhile
                return connection
            connection.close()

    def _connect(self) -> socket:
        address = (self._proxy or self._url).netloc.rpartition("@")[2]
        line = HTTPConnection(address, timeout=self._timeout)
        if self._url.scheme == "https":
            context = truststore.SSLContext(PROTOCOL_TLS_CLIENT)
            context.set_default_verify_paths()  # for $SSL_CERT_FILE
            line = HTTPSConnection(address, timeout=self._timeout, context=context)
            if self._proxy:
                line.set_tunnel(self._url.netloc, headers=self._login)
        try:
            line.connect()
        except (OSError, HTTPException) as error:
            line.close()
            raise Unreached(error) from None
        return line.sock


def _proxy_for(url: SplitResult) -> tuple[SplitResult | None, dict[str, str]]:
    """With the header that logs in to it. No proxy sees the token of a local server."""
    named = getproxies().get(url.scheme) or getproxies().get("all")
    if not named or url.hostname in LOOPBACK or proxy_bypass(url.hostname or ""):
        return None, {}
    proxy = urlsplit(named if "://" in named else f"http://{named}")
    login = b64encode(unquote(proxy.netloc.rpartition("@")[0]).encode()).decode()
    return proxy, {"Proxy-Authorization": f"Basic {login}"} if login else {}
