"""Who may ask. It is judged for each request, since under `serve deploy` the application never learns its address."""

import hashlib
import hmac
import ipaddress
import os
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from morelli.errors import MorelliError

if TYPE_CHECKING:
    from starlette.requests import HTTPConnection

KEY_VARIABLE = "MORELLI_API_KEY"
KEY_COOKIE = "morelli_key"  # the page sets it, since a picture's request can carry no header


@dataclass(frozen=True)
class Access:
    key_hash: str | None = None  # the key itself never reaches Ray, whose dashboard shows a deployment's arguments
    public: bool = False

    @classmethod
    def of(cls, api_key: str | None, public: bool) -> "Access":
        key = (api_key or os.environ.get(KEY_VARIABLE, "")).strip()
        if key and public:
            raise MorelliError(f"A server is either public or has a key. Leave out --public, or unset {KEY_VARIABLE}.")
        if not (key.isascii() and key.isprintable()):
            raise MorelliError("The API key goes into a header, so it must be of ASCII letters, digits and signs.")
        return cls(_hashed(key) if key else None, public)

    def check_host(self, host: str) -> None:
        if not (self.key_hash or self.public or is_loopback(host)):
            raise MorelliError(
                f"On {host}, others could reach the collection. Set an API key in {KEY_VARIABLE}, or add --public to "
                "let anyone read it."
            )

    def refusal(self, request: "HTTPConnection") -> tuple[int, str] | None:
        if self.key_hash:
            scheme, _, token = request.headers.get("authorization", "").partition(" ")
            bearer = token if scheme.lower() == "bearer" else ""
            given = (bearer, request.headers.get("x-api-key", ""), unquote(request.cookies.get(KEY_COOKIE, "")))
            if any(hmac.compare_digest(_hashed(key.strip()), self.key_hash) for key in given):
                return None
            return 401, "The API key is missing or wrong. Send it as `Authorization: Bearer KEY`."
        if _is_local(request) or (self.public and request.scope["path"] != "/metrics"):
            return None
        return 403, f"Only this machine may ask for that. To let others, start the server with a key in {KEY_VARIABLE}."


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    return host.lower() == "localhost"


def _is_local(request: "HTTPConnection") -> bool:
    """The name that it asked for counts too, or a web page could point a name of its own at 127.0.0.1, and read."""
    with suppress(ValueError):
        asked_for = urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
        return bool(request.client and is_loopback(request.client.host) and is_loopback(asked_for))
    return False


def _hashed(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
