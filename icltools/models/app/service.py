"""An application behind a URL."""

import re
import ssl
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import orjson

from icltools.core.errors import UserError, first_line, located
from icltools.core.hashing import digest
from icltools.core.meter import Meter
from icltools.core.secrets import SLOT, VARIABLE, Secrets, expanded, unwrapped, value_of, values_in
from icltools.models.app.results import as_json
from icltools.models.http import Http

TIMEOUT = 60.0
ID = "{id}"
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
        url = unwrapped(url, "--app")
        self._url, self._headers, self.body = _expanded_url(url), _parsed_headers(headers), parsed_body(body)
        self._variables: dict[str, str] = {}
        self.advice = (
            "check --app and --body" if body else 'it was sent {"text": …}; --body gives another form'
        )
        self.secrets = Secrets.of_request(self._url, self._headers, self.body)
        for text in (url, *headers):
            self.secrets.add(values_in(text, "--app"))
        with located("--app"):
            self._http = Http(self._url, meter, timeout or TIMEOUT, _trust(ca_file), follow_redirects=False)
        self.revision: str | None = digest(self._http.url.path)

    def check(self, fields: Mapping[str, Any]) -> None:
        if self.body is None:
            return
        template = orjson.dumps(self.body).decode()
        if not set(SLOT.findall(template)) & fields.keys():
            slots = " or ".join(f"{{{name}}}" for name in fields)
            raise UserError(f"--body has no place for the query; put {slots} into one of its strings")
        names = set(VARIABLE.findall(template)) - fields.keys()  # a field may stand after a dollar sign
        self._variables = {name: value_of(name, "--body") for name in sorted(names)}
        self.secrets.add(self._variables.values())

    def __call__(self, fields: Mapping[str, Any], labels: Sequence[str]) -> Any:
        identity = str(uuid.uuid4())
        body = fields if self.body is None else self._filled(self.body, {"id": identity, **fields})
        headers = {name: value.replace(ID, identity) for name, value in self._headers.items()}
        response = self._http.send("POST", self._url.replace(ID, identity), headers, body)
        with suppress(ValueError, RecursionError):
            return as_json(response.json(), labels)
        return response.text

    def _filled(self, template: Any, fields: Mapping[str, Any]) -> Any:
        """The fields go in as data, so that no query can change the body's shape or name a variable."""
        if isinstance(template, dict):
            return {key: self._filled(value, fields) for key, value in template.items()}
        if isinstance(template, list):
            return [self._filled(value, fields) for value in template]
        if not isinstance(template, str):
            return template
        for name, value in fields.items():
            if template == f"{{{name}}}":  # so that choices stay a list
                return value

        def text_for(slot: re.Match[str]) -> str:
            dollar, name = slot[0].partition("{")[0], slot[1]
            if dollar and name in self._variables:
                return self._variables[name]
            return f"{dollar}{fields[name]}" if name in fields else slot[0]

        return SLOT.sub(text_for, template)


def parsed_body(body: Any) -> Any:
    if not isinstance(body, str):
        return body
    try:
        return orjson.loads(unwrapped(body, "--body"))
    except orjson.JSONDecodeError as error:
        example = '{"ticket": "{text}"}'
        raise UserError(
            f"--body is not JSON ({error.msg}); a field stands inside quotes, as in {example}"
        ) from None


def _expanded_url(url: str) -> str:
    """In the login and in the query, a variable's value is data."""

    def text_for(variable: re.Match[str]) -> str:
        value = value_of(variable[1], "--app")
        is_data = "?" in url[: variable.start()] or "@" in url[variable.end() :].partition("/")[0]
        return quote(value, safe="") if is_data else value

    return VARIABLE.sub(text_for, url)


def _parsed_headers(lines: Sequence[str]) -> dict[str, str]:
    """No message here holds a value."""
    headers = {}
    for line in lines:
        name, colon, value = (part.strip() for part in line.partition(":"))
        if not colon or not HEADER_NAME.fullmatch(name):
            raise UserError("write each --header as 'Name: value'")
        headers[name] = expanded(value, f"--header {name}")
        if not (headers[name].isascii() and headers[name].isprintable()):
            raise UserError(f"--header {name} has a character that no header may have; copy its value again")
    return headers


def _trust(ca_file: Path | None) -> ssl.SSLContext | bool:
    try:
        return ssl.create_default_context(cafile=ca_file) if ca_file else True
    except OSError as error:
        raise UserError(f"--ca-file {ca_file} holds no certificates ({first_line(error)})") from None
