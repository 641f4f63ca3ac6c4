"""A private nginx on loopback, which ends TLS in front of servers, and asks them in turn."""

import socket
import subprocess
from contextlib import contextmanager

from support import conda
from support.helpers import wait_until
from support.postgres import free_port

HOW_TO_INSTALL = (
    "These tests need nginx on PATH. Install it (brew install nginx, or apt-get install nginx), "
    "or install micromamba and they fetch it."
)

SETTINGS = """\
user {user} {group};
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    upstream servers {{ {servers} }}
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate certificate.pem;
        ssl_certificate_key key.pem;
        client_max_body_size 16m;
        location / {{
            proxy_pass http://servers;
            proxy_set_header Host $http_host;
            proxy_read_timeout 1h;
        }}
    }}
}}
"""
CERTIFY = (
    "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -keyout key.pem -out certificate.pem "
    "-subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1"
)


@contextmanager
def nginx(folder, *server_ports):
    """Gives its URL. Its certificate, which signs itself, is certificate.pem in the folder."""
    program, port = conda.program("nginx", "nginx", HOW_TO_INSTALL), free_port()
    folder.mkdir()
    owner = {"user": folder.owner(), "group": folder.group()}  # its default may not exist
    servers = " ".join(f"server 127.0.0.1:{each} max_fails=0;" for each in server_ports)
    (folder / "nginx.conf").write_text(SETTINGS.format(port=port, servers=servers, **owner))
    subprocess.run(CERTIFY.split(), cwd=folder, check=True, capture_output=True)

    def listens():
        assert process.poll() is None, (folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "log"]) as process:
        try:
            wait_until(listens)
            yield f"https://127.0.0.1:{port}"
        finally:
            process.kill()
