"""The one exception that a user's mistake raises, and warnings that are given once."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

log = logging.getLogger("icl")


class UserError(Exception):
    """A mistake in the input or the options. The message gives the cause and the remedy."""


class RecordError(UserError):
    """A mistake that concerns one record alone, so that `--keep-going` can step over it."""


@contextmanager
def located(where: str) -> Iterator[None]:
    """Put a file, line or id in front of any `UserError` raised inside."""
    try:
        yield
    except UserError as error:
        raise type(error)(f"{where}: {error}") from error


def choose(kind: str, name: str, table: Mapping[str, T]) -> T:
    if name not in table:
        raise UserError(f"unknown {kind} {name!r}; choose from {', '.join(table)}")
    return table[name]


def missing_extra(what: str, extra: str) -> UserError:
    return UserError(f"{what} needs the {extra} extra; in icl's checkout, run: pip install '.[{extra}]'")


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
