"""The header block at the start of a mail in plain text."""

import re

_HEADERS = re.compile(r"\s*(?:From .*\n)?((?:[!-9;-~]{1,60}:.*\n(?:[ \t].*\S.*\n)*+)++)\s*?\n")
_FIELD = re.compile(r"(?m)^([!-9;-~]+):(.*(?:\n[ \t].*)*)")


def split_mail(mail: str) -> tuple[dict[str, str], str]:
    """Return the headers by lower-case name, and the body. Other text is returned as the body."""
    mail = mail.replace("\r\n", "\n")
    if match := _HEADERS.match(mail + "\n\n"):
        headers = {
            name.lower(): " ".join(value.split()) for name, value in _FIELD.findall(match[1])
        }
        if len(headers.keys() & {"from", "to", "subject", "date", "message-id"}) >= 2:
            return headers, mail[match.end() :]
    return {}, mail


def has_mail_headers(text: str) -> bool:
    """Return whether `text` starts with a block of mail headers."""
    return bool(split_mail(text[:20_000])[0])
