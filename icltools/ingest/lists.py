"""A list inside one cell, as JSON, Python, NumPy or a person writes it."""

import ast
from contextlib import suppress
from typing import Any

import orjson
import regex

QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""


def unpacked(value: Any) -> Any:
    """The list or dictionary that a text spells. Any other value stays as it is."""
    if not isinstance(value, str) or value.strip()[:1] + value.strip()[-1:] not in ("[]", "{}"):
        return value
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(value)
    # NumPy prints no commas, and Python would join the neighbouring texts into one.
    text = regex.sub(
        rf"({QUOTED})(\s*(?=['\"]))?", lambda m: m[1] if m[2] is None else m[1] + ",", value.strip()
    )
    text = regex.sub(rf"(?:{QUOTED})(*SKIP)(*FAIL)|array\(|,\s*dtype=[^)]*\)", "", text)
    with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        if isinstance(found := ast.literal_eval(text), list | dict):
            return found
    return value
