"""Replies that are a program's error."""

import regex

AN_ERROR = regex.compile(
    r"(?i)^\W{0,4}(?:[\w.]{0,60}(?:error|exception)|err|traceback|fatal|failed|failure|warning|http|[45]\d\d)"
    r"(?![a-z\d])|(?<![a-z])(?:timed?[ _-]?out|unavailable|not[ _]available|unreachable|quota|rate[ _-]?limit"
    r"|too many requests|try again|(?:server|internal|api|unexpected)[ _]error|error (?:occurred|code)"
    r"|bad gateway|is down|overloaded|connection (?:refused|reset|error|failed)|unauthori[sz]ed"
    r"|(?:service|request|call|check|lookup) failed)"
)


def is_an_error(text: str) -> bool:
    """Whether a text has the form of a program's error, which may name a class without answering."""
    return bool(AN_ERROR.search(text))
