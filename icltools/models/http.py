"""One request over HTTP. It keeps no cookie, has a deadline for the whole reply, and retries nothing."""

import ipaddress
import ssl
from collections.abc import Mapping
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any
from urllib.request import getproxies, proxy_bypass

import httpx2

from icltools.core.errors import UserError, first_line
from icltools.core.meter import Meter, Overdue, in_a_thread
from icltools.models.failures import Failure

MOST_BYTES = 256 * 2**20


class Http:
    def __init__(
        self,
        url: str,
        meter: Meter,
        timeout: float,
        trust: ssl.SSLContext | bool = True,
        follow_redirects: bool = True,
        most_bytes: int = MOST_BYTES,
    ) -> None:
        try:
            self.url = httpx2.URL(url)
        except httpx2.InvalidURL:
            self.url = httpx2.URL()
        if self.url.scheme not in ("http", "https") or not self.url.host:
            raise UserError("give an address such as http://localhost:8080/v1")
        self.host, self._meter, self._timeout = self.url.netloc.decode(), meter, timeout
        self._most_bytes = most_bytes
        proxy = _proxy_for(self.url)
        self._route = f", through the proxy {proxy.rpartition('@')[2]}" if proxy else ""
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=None)
        try:
            transport = httpx2.HTTPTransport(verify=trust, limits=limits, proxy=proxy)
        except (ImportError, ValueError, httpx2.InvalidURL) as error:
            remedy = "run `pip install socksio`" if isinstance(error, ImportError) else "correct its variable"
            raise UserError(
                f"{self.host} can't be reached{self._route}; {remedy}, or name the host in NO_PROXY"
            ) from None
        self._client = httpx2.Client(
            transport=transport,
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
            timeout=timeout,
            follow_redirects=follow_redirects,
        )

    def send(
        self, method: str, url: httpx2.URL | str, headers: Mapping[str, str], **body: Any
    ) -> httpx2.Response:
        """A reply that reports success. Anything else is a `Failure`. The body is `json` or `data`."""
        self._meter.take()
        try:
            response = in_a_thread(
                min(self._timeout, self._meter.seconds_left),
                lambda: self._whole_reply(method, url, headers=headers, **body),
            )
        except (Overdue, httpx2.TimeoutException):
            self._meter.check_time()
            cause = f"it gave no whole reply in {self._timeout:g} seconds{self._route}"
            raise Failure(cause) from None
        except httpx2.InvalidURL:
            raise Failure("the text is too long for a URL") from None
        except httpx2.RequestError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise UserError(
                    f"the certificate of {self.host} is not trusted ({first_line(error)})"
                ) from None
            raise Failure(f"it gave no reply{self._route}", first_line(error), is_unreachable=True) from None
        if not response.is_success:
            raise Failure.of_reply(response.status_code, response.text, response.headers, self._route)
        return response

    def _whole_reply(self, method: str, url: httpx2.URL | str, **request: Any) -> httpx2.Response:
        """Its size is that after any decompression."""
        with self._client.stream(method, url, **request) as streamed:
            content = bytearray()
            for chunk in streamed.iter_bytes():
                content += chunk
                if len(content) > self._most_bytes:
                    raise Failure(f"it gave a reply of over {self._most_bytes // 2**20} MiB")
        headers = [pair for pair in streamed.headers.raw if pair[0].lower() != b"content-encoding"]
        return httpx2.Response(
            streamed.status_code, headers=headers, content=bytes(content), request=streamed.request
        )


def _proxy_for(url: httpx2.URL) -> str | None:
    """The environment's. A request for this machine never leaves it."""
    if _is_this_machine(url.host) or proxy_bypass(url.netloc.decode()):
        return None
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified
