"""Fetching the images that a catalog names by URL: bounded, polite, retried, and from public addresses only."""

import ipaddress
import re
import socket
import time
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any
from urllib.parse import urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter

from morelli.collection.images import LONG_SIDE
from morelli.errors import FetchError

MAX_DOWNLOAD_BYTES = 512 * 2**20
MAX_DOWNLOAD_SECONDS = 600
TIMEOUT_SECONDS = 30
SECONDS_BETWEEN_REQUESTS = 0.2
FAILURES_TO_GIVE_UP = 5  # in a row, from one host: it is down, or wants to be left alone
RETRY = urllib3.Retry(total=3, backoff_factor=0.5, status_forcelist=(429, 500, 502, 503, 504), retry_after_max=120)

_IIIF = re.compile(r"(?P<image>.+)/(?:info\.json|full/(?:full|max)/0/(?:default|native|color)\.\w+)")


def candidates(url: str) -> list[str]:
    """The URLs to try in turn. A IIIF server is asked for a small rendition first, which spares both sides."""
    if not (iiif := _IIIF.fullmatch(url)):
        return [url]
    whole = [f"{iiif['image']}/full/{size}/0/default.jpg" for size in ("max", "full")]
    return [
        f"{iiif['image']}/full/!{LONG_SIDE},{LONG_SIDE}/0/default.jpg",
        *(whole if url.endswith(".json") else [url]),
    ]


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    ip = getattr(ip, "ipv4_mapped", None) or ip
    return ip.is_global and not ip.is_multicast


class Downloader(requests.Session):
    def __init__(self, allowed_hosts: Sequence[str]) -> None:
        super().__init__()
        self.headers["User-Agent"] = f"morelli/{version('morelli')} (art collection ingest)"
        self.max_redirects = 5
        for scheme in ("http://", "https://"):
            self.mount(scheme, _PublicOnly(allowed_hosts))
        self.next_request_at = 0.0
        self.failures: dict[str | None, int] = {}

    def resolve_redirects(self, resp: requests.Response, *arguments: Any, **options: Any) -> Any:
        if resp.is_redirect:
            resp.close()  # or its body would be read whole, past any limit
        return super().resolve_redirects(resp, *arguments, **options)

    def download(self, url: str) -> bytes:
        *smaller, whole = candidates(url)
        host = None
        try:
            host = urlsplit(url).hostname
            if self.failures.get(host, 0) >= FAILURES_TO_GIVE_UP:
                raise FetchError(f"{host} failed {FAILURES_TO_GIVE_UP} times in a row; run again later")
            for candidate in (*smaller, whole):
                time.sleep(max(0, self.next_request_at - time.monotonic()))
                self.next_request_at = time.monotonic() + SECONDS_BETWEEN_REQUESTS
                with self.get(candidate, stream=True, timeout=TIMEOUT_SECONDS) as response:
                    self.failures[host] = 0
                    if response.ok:
                        return _read_bounded(response)
            raise FetchError(f"the server answered {response.status_code} {response.reason}")
        except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
            self.failures[host] = self.failures.get(host, 0) + 1
            raise FetchError(f"the download failed ({error})") from error


def _read_bounded(response: requests.Response) -> bytes:
    too_large = FetchError(f"the download is over the limit of {MAX_DOWNLOAD_BYTES // 2**20} MiB")
    if int(response.headers.get("Content-Length", 0)) > MAX_DOWNLOAD_BYTES:
        raise too_large
    deadline, data = time.monotonic() + MAX_DOWNLOAD_SECONDS, bytearray()
    while chunk := response.raw.read1(2**16, decode_content=True):
        data += chunk
        if len(data) > MAX_DOWNLOAD_BYTES:
            raise too_large
        if time.monotonic() > deadline:
            raise FetchError(f"the download took over {MAX_DOWNLOAD_SECONDS} s")
    return bytes(data)


class _PublicOnly(HTTPAdapter):
    """Refuses a private address before each request and redirect, unless the user named its host."""

    def __init__(self, allowed_hosts: Sequence[str]) -> None:
        self.allowed_hosts = {urlsplit(host if "//" in host else f"//{host}").hostname for host in allowed_hosts}
        super().__init__(max_retries=RETRY)

    def check(self, host: str, address: str) -> None:
        if host not in self.allowed_hosts and not is_public(address):
            raise FetchError(f"{host} is on a private network; if it is yours, add --allow-host {host}")

    def send(self, request: requests.PreparedRequest, *arguments: Any, **options: Any) -> requests.Response:
        host = urlsplit(str(request.url)).hostname or ""
        for *_, address in socket.getaddrinfo(host, None):
            self.check(host, str(address[0]))
        return super().send(request, *arguments, **options)

    def init_poolmanager(self, *arguments: Any, **options: Any) -> None:
        """Check the address that was really reached too, since a name can resolve differently the second time."""
        super().init_poolmanager(*arguments, **options)
        check = self.check

        def guarded(pool: Any) -> type:
            def new_socket(connection: Any) -> socket.socket:
                opened: socket.socket = pool.ConnectionCls._new_conn(connection)
                try:
                    check(connection.host, opened.getpeername()[0])
                except FetchError:
                    opened.close()
                    raise
                return opened

            connection_class = type(pool.ConnectionCls.__name__, (pool.ConnectionCls,), {"_new_conn": new_socket})
            return type(pool.__name__, (pool,), {"ConnectionCls": connection_class})

        pools = self.poolmanager.pool_classes_by_scheme
        self.poolmanager.pool_classes_by_scheme = {scheme: guarded(pool) for scheme, pool in pools.items()}
