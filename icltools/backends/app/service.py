"""An application behind a URL."""

import os
import re
import ssl
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from icltools.backends.app.caller import CallFailed, Unreachable
from icltools.backends.http import Http, PassingError, asked_wait
from icltools.basics.errors import UserError, first_line, located
from icltools.basics.hashing import digest
from icltools.basics.meter import Meter

TIMEOUT = 60.0
BUSY = (429, 503)
SLOT = re.compile(r"\{(\w+)\}")
VARIABLE = re.compile(r"\$\{(\w+)\}")
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class ServiceCaller:
    name = "application"

    def __init__(
        self,
        url: str,
        body: Any,
        headers: Sequence[str],
        timeout: float | None,
        ca_file: Path | None,
        meter: Meter,
    ) -> None:
        self._body = _parsed_body(body)
        self.advice = (
            "check --app and --body" if body else 'it was sent {"text": …}; --body gives another form'
        )
        named, secrets = _parsed_headers(headers)
        with located("--app"):
            self._http = Http(
                url, named, secrets, meter, timeout or TIMEOUT, _trust(ca_file), follow_redirects=False
            )
        self.revision: str | None = digest(self._http.url.path)

    def check(self, fields: Mapping[str, Any]) -> None:
        if (
            self._body is not None
            and not set(SLOT.findall(orjson.dumps(self._body).decode())) & fields.keys()
        ):
            slots = " or ".join(f"{{{name}}}" for name in fields)
            raise UserError(f"--body has no place for the query; put {slots} into one of its strings")

    def __call__(self, fields: Mapping[str, Any]) -> Any:
        body = fields if self._body is None else _filled(self._body, fields)
        try:
            response = self._http.exchange("POST", self._http.url, body)
        except PassingError as error:
            raise Unreachable(str(error)) from None
        status, host = response.status_code, self._http.host
        if response.is_success:
            with suppress(orjson.JSONDecodeError):
                return orjson.loads(response.content)
            return response.text
        if 300 <= status < 400:
            raise UserError(
                f"{host} redirects the request (status {status}); give the final address as --app"
            )
        cause = f"status {status}: {self._http.redacted(response.text)}"
        if status in BUSY:
            raise PassingError(cause, asked_wait(response.headers))
        if status == 401:
            raise UserError(f"{host} refuses the key ({cause}); check --header")
        raise CallFailed(f"it gave the status {status}", response.text)

    def without_secrets(self, text: str) -> str:
        return self._http.without_secrets(text)


def _parsed_body(body: Any) -> Any:
    if not isinstance(body, str):
        return body
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError as error:
        example = '{"ticket": "{text}"}'
        raise UserError(
            f"--body is not JSON ({error.msg}); a field stands inside quotes, as in {example}"
        ) from None


def _filled(template: Any, fields: Mapping[str, Any]) -> Any:
    """The fields go in as data, so that no query can change the body's shape."""
    if isinstance(template, dict):
        return {key: _filled(value, fields) for key, value in template.items()}
    if isinstance(template, list):
        return [_filled(value, fields) for value in template]
    if not isinstance(template, str):
        return template
    if (whole := SLOT.fullmatch(template)) and whole[1] in fields:  # so that choices stay a list
        return fields[whole[1]]
    return SLOT.sub(lambda slot: str(fields.get(slot[1], slot[0])), template)


def _parsed_headers(lines: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """The headers by name, and the texts that must never be shown. No message here holds a value."""
    headers, secrets = {}, []
    for line in lines:
        name, colon, value = (part.strip() for part in line.partition(":"))
        if not colon or not HEADER_NAME.fullmatch(name):
            raise UserError("write each --header as 'Name: value'")
        for variable in VARIABLE.findall(value):
            if not os.environ.get(variable):
                raise UserError(f"--header {name} needs the variable {variable}, which is not set; export it")
            secrets.append(os.environ[variable].strip())
        headers[name] = VARIABLE.sub(lambda found: os.environ[found[1]].strip(), value)
        if not (headers[name].isascii() and headers[name].isprintable()):
            raise UserError(f"--header {name} has a character that no header may have; copy its value again")
        secrets.append(headers[name])
    return headers, secrets


def _trust(ca_file: Path | None) -> ssl.SSLContext | bool:
    try:
        return ssl.create_default_context(cafile=ca_file) if ca_file else True
    except OSError as error:
        raise UserError(f"--ca-file {ca_file} holds no certificates ({first_line(error)})") from None
