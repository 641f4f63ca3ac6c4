"""A real provider of OpenID Connect on loopback, whose accounts a test makes."""

import threading
from contextlib import contextmanager
from operator import attrgetter

import httpx2
import oidc_provider_mock
from authlib.oauth2.rfc6749 import OAuth2Request
from oidc_provider_mock._app import OpenIDCode
from werkzeug.serving import make_server

from support.browsing import Html, Visitor

# The provider was written for an older Authlib than users install, so it is bridged to today's.
for _name in ("redirect_uri", "data"):
    setattr(OAuth2Request, _name, property(attrgetter(f"payload.{_name}")))
OpenIDCode.resolve_client_private_key = lambda self, _: self.get_jwt_config(None)["key"]
OpenIDCode.get_client_algorithm = lambda self, _: self.get_jwt_config(None)["alg"]
OpenIDCode.get_client_claims = lambda self, client: {
    "iss": self.get_jwt_config(None)["iss"],
    "aud": [client.get_client_id()],
}


class Issuer:
    def __init__(self, url, http):
        self.url, self._http = url, http

    def account(self, subject, email=None, **claims):
        given = {"email": email or f"{subject}@example.com", "email_verified": True} | claims
        self._http.put(f"{self.url}/users/{subject}", json=given).raise_for_status()

    def way_back(self, visitor, subject, **query):
        """Goes to the provider and signs in there. Gives the address that it sends them back to."""
        there = visitor.http.get("/oidc/start", params=query).headers["location"]
        return self._http.post(there, data={"sub": subject}).headers["location"]

    def sign_in(self, server, subject, **claims):
        """The visitor, with the page that they come to."""
        self.account(subject, **claims)
        visitor = Visitor(server, role=None)
        back = self.way_back(visitor, subject)
        return visitor, Html(visitor.http.get(back, follow_redirects=True))


@contextmanager
def provider():
    server = make_server("127.0.0.1", 0, oidc_provider_mock.app(require_nonce=True), threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    with httpx2.Client(trust_env=False, verify=False) as http:
        yield Issuer(f"http://127.0.0.1:{server.server_port}", http)
    server.shutdown()
    server.server_close()
