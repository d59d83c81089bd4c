"""An application behind a URL."""

import re
import ssl
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import orjson

from icltools.core.errors import UserError, first_line, located
from icltools.core.hashing import digest
from icltools.core.meter import Meter
from icltools.core.secrets import SLOT, VARIABLE, Secrets, expanded, unwrapped, value_of, values_in
from icltools.data.answers.structured import as_word
from icltools.data.row import MESSAGES, Row
from icltools.models.app.results import as_json
from icltools.models.app.streams import content_of
from icltools.models.http import Http

TIMEOUT = 60.0
MOST_BYTES = 8 * 2**20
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
        method: str = "POST",
        is_form: bool = False,
    ) -> None:
        self._method, self._is_form = method, is_form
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
            self._http = Http(self._url, meter, timeout or TIMEOUT, _trust(ca_file), False, MOST_BYTES)
        self.revision: str | None = digest(self._http.url.path)
        self._slots = set(SLOT.findall(self._url + orjson.dumps(self.body).decode()))
        self.takes_messages = MESSAGES in self._slots
        if (is_form or method == "GET") and not isinstance(self.body, dict | None):
            raise UserError("for a form or a GET, --body must be one object of names and values")

    def check(self, query: Row) -> None:
        names = {*query.fields, MESSAGES}
        if names.intersection(SLOT.findall(self._url.partition("?")[0])):
            raise UserError(
                "--app: a text could change the URL's path; put it after the `?`, as in ?q={text}"
            )
        if self.body is None:
            return
        if not self._slots & names:
            slots = " or ".join(f"{{{name}}}" for name in query.fields)
            raise UserError(f"--body has no place for the query; put {slots} into one of its strings")
        variables = set(VARIABLE.findall(orjson.dumps(self.body).decode())) - names  # one may follow a dollar
        self._variables = {name: value_of(name, "--body") for name in sorted(variables)}
        self.secrets.add(self._variables.values())

    def __call__(self, query: Row, labels: Sequence[str]) -> Any:
        identity = str(uuid.uuid4())
        slots = {
            "id": identity,
            **({MESSAGES: query.messages} if self.takes_messages else {}),
            **query.fields,
        }
        body = self._filled(self.body, slots) if self.body is not None else None
        if body is None and self._slots.isdisjoint(slots.keys() - {"id"}):
            body = query.fields
        url = SLOT.sub(lambda slot: _in_a_url(slot, slots), self._url)
        headers = {name: value.replace(ID, identity) for name, value in self._headers.items()}
        if body is None:
            response = self._http.send(self._method, url, headers)
        elif self._method == "GET":
            response = self._http.send(
                "GET", url + ("&" if "?" in url else "?") + urlencode(_form(body)), headers
            )
        elif self._is_form:
            response = self._http.send(self._method, url, headers, data=_form(body))
        else:
            response = self._http.send(self._method, url, headers, json=body)
        return as_json(content_of(response), labels)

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

        if template[:1] in "[{" and SLOT.search(template):  # JSON inside a string needs its own escapes
            with suppress(orjson.JSONDecodeError):
                return as_word(self._filled(orjson.loads(template), fields))

        def text_for(slot: re.Match[str]) -> str:
            dollar, name = slot[0].partition("{")[0], slot[1]
            if dollar and name in self._variables:
                return self._variables[name]
            return dollar + as_word(fields[name]) if name in fields else slot[0]

        return SLOT.sub(text_for, template)


def _in_a_url(slot: re.Match[str], values: Mapping[str, Any]) -> str:
    return quote(as_word(values[slot[1]]), safe="") if slot[1] in values else slot[0]


def _form(body: Mapping[str, Any]) -> dict[str, str]:
    return {name: as_word(value) for name, value in body.items()}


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
