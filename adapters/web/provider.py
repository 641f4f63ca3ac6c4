"""Single sign-on by OpenID Connect: the code flow with PKCE. Authlib checks what comes back."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from logging import WARNING
from typing import Any
from urllib.parse import urlsplit

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from joserfc.errors import JoseError

from bythebook.adapters.remote import LOOPBACK
from bythebook.adapters.server.settings import Provider
from bythebook.domain.errors import Refused
from bythebook.domain.sign_ins import Claims
from bythebook.domain.text import one_line
from bythebook.logs import log


async def begin(provider: Provider, back_to: str) -> tuple[str, dict[str, str]]:
    """Where to send the browser, and what it must bring back."""
    with _asking():
        offered = (await _client(provider).load_server_metadata()).get("scopes_supported", ())
        scope = "openid email profile" + (" groups" if "groups" in offered else "")
        flow = await _client(provider).create_authorization_url(back_to, scope=scope)
    return flow.pop("url"), flow


async def finish(
    provider: Provider, back_to: str, flow: Mapping[str, str], answer: Mapping[str, str]
) -> Claims:
    if not (flow.get("state") and flow.get("nonce")) or answer.get("state") != flow["state"]:
        raise Refused("unauthorized", "This sign-in was not begun here, or took too long.")
    if "code" not in answer:
        raise Refused("unauthorized", "The provider did not sign you in.")
    client, audience = _client(provider), {"essential": True, "value": provider.client_id}
    with _asking():
        token = await client.fetch_access_token(
            back_to, code=answer["code"], code_verifier=flow.get("code_verifier")
        )
        said = await client.parse_id_token(token, flow["nonce"], {"aud": audience})
    if said is None:
        raise Refused("unauthorized", "The provider did not say who you are.")
    # Anybody can type somebody else's address into their profile.
    is_vouched_for = provider.name_claim != "email" or said.get("email_verified") in (True, "true")
    name = str(said.get(provider.name_claim) or "") if is_vouched_for else ""
    groups, roles = _texts(said.get(provider.groups_claim)), _texts(said.get("roles"))
    return Claims(said["iss"], said["sub"], name, groups, roles)


@cache
def _client(provider: Provider) -> Any:
    is_local = urlsplit(provider.issuer).hostname in LOOPBACK
    return OAuth().register(
        "provider",
        client_id=provider.client_id,
        client_secret=provider.secret or None,
        server_metadata_url=f"{provider.issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"code_challenge_method": "S256", "timeout": 10, "trust_env": not is_local},
    )


@contextmanager
def _asking() -> Iterator[None]:
    try:
        yield
    except (AuthlibBaseError, JoseError, httpx2.HTTPError, ValueError) as error:
        cause = one_line(str(error) or type(error).__name__, 200)
        log("sign_on_failed", WARNING, cause=cause)
        raise Refused(
            "unauthorized",
            f"Single sign-on failed ({cause}). Try again, or tell whoever runs the server.",
        ) from None


def _texts(claim: object) -> tuple[str, ...]:
    """Some providers send a list of one as that one."""
    return tuple(
        each for each in (claim if isinstance(claim, list) else [claim]) if isinstance(each, str)
    )
