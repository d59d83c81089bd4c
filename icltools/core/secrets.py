"""What may be written about an address, a request or an error, and the `${NAME}` that stands for the rest."""

import base64
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from getpass import getpass
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from icltools.core.errors import UserError
from icltools.core.hashing import digest

HIDDEN = "…"
VARIABLE = re.compile(r"\$\{(\w+)\}")
SLOT = re.compile(r"\$?\{(\w+)\}")
SECRET_NAME = re.compile(
    r"(?i)(?:key|token|secret|passw(?:or)?d|passphrase|credential|authorization|cookie|webhook)s?(?![a-z])"
    r"|(?<![a-z])(?:pass|pwd|auth|pat|dsn)(?![a-z])"
)
PUBLIC_HEADERS = ("accept", "accept-encoding", "accept-language", "content-type", "user-agent")
PUBLIC_PATHS = ("", "/", "/v1", "/v1/")
SCHEMES = re.compile(r"(?i)bearer|basic|token")
SHORTEST, SHORTEST_KEY, PIECE = 4, 8, 6
"""In characters. Each piece of a key is hidden too, since a server may cut or escape its echo of one."""
PATHS = (re.compile(r"://[^\s/?#]{1,500}[/?]([^\s'\"<>]+)"), re.compile(r"(?i)\burl: /([^\s'\"<>]+)"))
KEY_FORMS = (
    re.compile(r"(?<=://)[^\s/@]{1,500}(?=@)"),
    re.compile(r"\b(?:Bearer|Basic) ([\w.~+/=-]{8,})"),
    re.compile(
        r"(?i)(?:key|token|secret|password)\\?[\"']?(?:=| ?: ?(?=\\?[\"']))\\?[\"']?([^\s\\\"'&,;]{4,})"
    ),
    re.compile(r"(?i)(?:key|token|secret|password)(?: is)?:? +(?=[\w.~+/=-]{0,200}\d)([\w.~+/=-]{8,})"),
    re.compile(r"\b(?:sk-|hf_|AIza|gh[pos]_)[\w-]{12,}"),
)
"""The forms of a key that icl was never told, as an application's own error may hold one."""


class Secrets:
    """The private parts of one system's requests, and those of the environment."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._given = set(values)
        self._variables = -1
        self._whole: set[str] = set()
        self._keys: set[str] = set()
        self._pieces: set[str] = set()

    @classmethod
    def of_request(cls, url: str, headers: Mapping[str, str], body: Any) -> "Secrets":
        private = [value for name, value in headers.items() if name.lower() not in PUBLIC_HEADERS]
        logins = [part for value in private for part in _basic_login(value)]
        return cls([*_private_parts(url), *private, *logins, *own_values(body)])

    def add(self, values: Iterable[str]) -> None:
        """Those that a request takes from the environment."""
        self._given.update(values)
        self._variables = -1

    def hide(self, text: str) -> str:
        """A reply or an error, as it may be stored and shown."""
        self._read_environment()
        spans = [found.span() for secret in self._whole for found in re.finditer(re.escape(secret), text)]
        spans += [
            found.span(pattern.groups) for pattern in (*PATHS, *KEY_FORMS) for found in pattern.finditer(text)
        ]
        if self._pieces:
            spans += [(at, at + PIECE) for at in range(len(text)) if text[at : at + PIECE] in self._pieces]
        shown, done = list[str](), 0
        for start, end in sorted(spans):
            if start > done or not shown:
                shown += [text[done:start], HIDDEN]
            done = max(done, end)
        return "".join(shown) + text[done:]

    def hide_keys(self, text: str) -> str:
        """For a text that must otherwise stay as it is, such as an answer."""
        self._read_environment()
        for key in self._keys:
            text = text.replace(key, HIDDEN)
        return text

    def has_a_key(self, text: str) -> bool:
        return self.hide_keys(text) != text

    def hide_in(self, value: Any, public: Iterable[str] = ()) -> Any:
        """A JSON value as it may be stored. The `public` texts stay."""
        if isinstance(value, dict):
            return {
                self.hide_keys(name): HIDDEN if _is_named_secret(name, item) else self.hide_in(item, public)
                for name, item in value.items()
            }
        if isinstance(value, list):
            return [self.hide_in(item, public) for item in value]
        return self.hide(value) if isinstance(value, str) and value not in public else value

    def _read_environment(self) -> None:
        """Again whenever it has grown, since an application may load its keys late."""
        if self._variables == (count := len(os.environ)):
            return
        whole = {value for value in (*self._given, *_in_the_environment()) if len(value) >= SHORTEST}
        keys = {token for value in whole for token in re.findall(r"[\w.+=~-]+", value) if _is_key(token)}
        self._pieces = {key[at : at + PIECE] for key in keys for at in range(len(key) - PIECE + 1)}
        self._whole, self._keys, self._variables = whole, keys, count


def spells_out_a_key(command: str) -> bool:
    """Whether a shell command holds a key itself, and not a variable."""
    keys = [found[pattern.groups] for pattern in KEY_FORMS for found in pattern.finditer(command)]
    return Secrets().has_a_key(command) or any("$" not in key for key in keys)


def is_private(name: str, value: Any) -> bool:
    """Whether an option's own field, such as one of --request, holds a secret."""
    inner = value.items() if isinstance(value, dict) else ()
    is_secret = _is_named_secret(name, value) or Secrets().has_a_key(str(value)) or "${ICL_" in str(value)
    return is_secret or any(is_private(*field) for field in inner)


def may_show_url(url: str) -> bool:
    """Whether it names a host and no more, apart from its variables."""
    return not any(map(str.strip, _private_parts(VARIABLE.sub("", url))))


def may_show_header(line: str) -> bool:
    name, _, value = line.partition(":")
    own = VARIABLE.sub("", value).strip()
    return name.strip().lower() in PUBLIC_HEADERS or not own or bool(SCHEMES.fullmatch(own))


def own_values(body: Any) -> Iterator[str]:
    """What a body holds beside its names, its slots and its variables."""
    if isinstance(body, dict | list):
        for item in body.values() if isinstance(body, dict) else body:
            yield from own_values(item)
    elif isinstance(body, str):
        yield from filter(None, map(str.strip, SLOT.split(body)[::2]))
    elif body is not None and not isinstance(body, bool):
        yield str(body)


def stand_in(value: Any) -> str:
    """For a record's setup, which must tell two private values apart."""
    return f"sha256:{digest(value)}"


def _private_parts(url: str) -> list[str]:
    try:
        parts = urlsplit(url)
    except ValueError:
        return [url]
    login = unquote(parts.netloc.rpartition("@")[0]).strip(":")
    found = [*login.split(":"), parts.query, parts.fragment, *(value for _, value in parse_qsl(parts.query))]
    if login:
        found.append(base64.b64encode(login.encode()).decode())
    if parts.path.replace("//", "/") not in PUBLIC_PATHS:
        found += [parts.path, unquote(parts.path)]
    return found


def _basic_login(header: str) -> list[str]:
    scheme, _, encoded = header.strip().partition(" ")
    with suppress(ValueError):
        return base64.b64decode(encoded).decode().split(":", 1) if scheme.lower() == "basic" else []
    return []


def _in_the_environment() -> Iterator[str]:
    for name, value in os.environ.copy().items():
        is_a_file = value.startswith("/") and os.access(value, os.F_OK)
        if SECRET_NAME.search(name) and len(value) >= PIECE and not is_a_file:
            yield value.strip()
        yield from re.findall(r"://[^\s/@:]*:([^\s/@]+)@", value)


def _is_key(token: str) -> bool:
    """No ordinary word is so long, or has a digit or an inner capital."""
    return len(token) >= 3 * PIECE or (len(token) >= SHORTEST_KEY and bool(re.search(r"\d|.[A-Z]", token)))


def _is_named_secret(name: str, value: Any) -> bool:
    return isinstance(value, str) and bool(SECRET_NAME.search(name))


OWN = "ICL_"
"""How the variables begin that icl itself puts in place of a private value."""


def value_of(name: str, option: str) -> str:
    """So that a command from a page runs as it is pasted, a terminal's user is asked for icl's own."""
    if not os.environ.get(name) and name.startswith(OWN) and sys.stdin and sys.stdin.isatty():
        os.environ[name] = getpass(f"What you gave as {option} (or export {name}): ")
    if not os.environ.get(name):
        raise UserError(f"{option} needs the variable {name}, which is not set; export it")
    return os.environ[name].strip()


def unwrapped(text: str, option: str) -> str:
    """The text that one of icl's own variables stands for, which may name further variables."""
    whole = VARIABLE.fullmatch(text.strip())
    return value_of(whole[1], option) if whole and whole[1].startswith(OWN) else text


def values_in(text: str, option: str) -> list[str]:
    return [value_of(name, option) for name in VARIABLE.findall(text)]


def expanded(text: str, option: str) -> str:
    return VARIABLE.sub(lambda found: value_of(found[1], option), unwrapped(text, option))
