"""Mail as .eml and mbox. Each becomes one text, with its headers and a plain body."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

from textmill.components.registry import register
from textmill.core.decoding import MAX_LINE_LENGTH, decode_bytes, get_uncompressed_name, open_bytes
from textmill.core.errors import TextmillError
from textmill.io.tables import FileMetadata, Rows

if TYPE_CHECKING:
    from email.message import Message


THREAD_HEADERS = ("Subject", "Message-ID", "In-Reply-To", "References")


_SEPARATOR = re.compile(rb"From \S* .*\d\d:\d\d")
_GMAIL_SYSTEM_LABEL = re.compile(
    r"(?:Inbox|Sent|Archived|Opened|Unread|Important|Starred|Category .*|IMAP_.*)"
)
_LABEL_HEADERS = ("X-Gmail-Labels", "X-Label", "X-Keywords", "Keywords")
_MAX_MAIL_BYTES = 100_000_000  # including attachments


@register("reader", "mail", endings=(".mbox", ".eml"))
def read_mail(path: Path, *, encoding: str | None = None) -> Rows:
    """One mail, or an mbox, whose labels are those of Gmail or of a Keywords header."""
    with open_bytes(path) as stream:
        yield from parse_mailbox(
            iter(partial(stream.readline, MAX_LINE_LENGTH), b""), path, encoding
        )


def parse_mailbox(lines: Iterable[bytes], path: Path, encoding: str | None) -> Rows:
    """Yield the text and the labels of each mail in `lines`."""
    yield 0, FileMetadata("mail", roles={"text": ["text"], "label": ["label"]}, mail=True)
    for line_number, content in _split_messages(lines, path):
        message = _parse_message(content)
        label_header = ",".join(_decode_header(message, name) for name in _LABEL_HEADERS)
        labels = [name.strip() for name in next(csv.reader([label_header])) if name.strip()]
        user_labels = [label for label in labels if not _GMAIL_SYSTEM_LABEL.fullmatch(label)]
        yield line_number, {"text": _format_message(message, path, encoding), "label": user_labels}


def read_mail_texts(path: Path, encoding: str | None, content: bytes | None = None) -> list[str]:
    """Return the text of each mail in `path`, or of the single mail `content` if it is given."""
    if content is not None:
        return [_format_message(_parse_message(content), path, encoding)]
    return [row["text"] for _, row in read_mail(path, encoding=encoding) if isinstance(row, dict)]


def _split_messages(lines: Iterable[bytes], path: Path) -> Iterator[tuple[int, bytes]]:
    """Yield the first line number and the content of each mail.

    `mailbox.mbox` requires the path of a seekable file, so it cannot read this stream.
    """
    first_line, byte_count, message = 1, 0, list[bytes]()
    is_mailbox = get_uncompressed_name(path).suffix != ".eml"
    for line_number, line in enumerate(lines, 1):
        if is_mailbox and _SEPARATOR.match(line):
            if any(map(bytes.strip, message)):
                yield first_line, b"".join(message)
            first_line, byte_count, message = line_number, 0, []
            continue
        message.append(line[1:] if line.startswith(b">From ") else line)
        if (byte_count := byte_count + len(line)) > _MAX_MAIL_BYTES:
            raise TextmillError(
                f"{path}, line {first_line}: a mail is over {_MAX_MAIL_BYTES:,} bytes."
            )
    if any(map(bytes.strip, message)):
        yield first_line, b"".join(message)


def _parse_message(content: bytes) -> Message:
    import email

    return email.message_from_bytes(content)


def _decode_header(message: Message, name: str, encoding: str | None = None) -> str:
    from email.errors import HeaderParseError
    from email.header import decode_header

    words = []
    with suppress(HeaderParseError):
        for part, charset in decode_header(message.get(name, "")):
            words.append(
                part if isinstance(part, str) else _decode_content(part, charset, name, encoding)
            )
    return " ".join("".join(words).split())


def _format_message(message: Message, path: Path, encoding: str | None) -> str:
    """Return the sender and thread headers, and the first non-empty plain or HTML body."""
    headers = {name: _decode_header(message, name, encoding) for name in ("From", *THREAD_HEADERS)}
    header_block = "".join(
        f"{name}: {value}\n"
        for name, value in headers.items()
        if value or name in ("From", "Subject")
    )
    bodies = [part for part in message.walk() if part.get_content_disposition() != "attachment"]
    for content_type in ("text/plain", "text/html"):
        for part in (part for part in bodies if part.get_content_type() == content_type):
            content = cast(bytes, part.get_payload(decode=True) or b"")
            if (
                body := _decode_content(content, part.get_content_charset(), path, encoding)
            ).strip():
                return (
                    f"{header_block}\n{_strip_html(body) if content_type == 'text/html' else body}"
                )
    return f"{header_block}\n"


def _decode_content(
    content: bytes, declared_charset: str | None, name: object, user_encoding: str | None
) -> str:
    """Return `content` as text. Mail often declares a wrong charset, so detection is a fallback."""
    with suppress(LookupError, UnicodeError):
        if declared_charset:
            return content.decode(declared_charset)
    return decode_bytes(content, name, user_encoding)


def _strip_html(markup: str) -> str:
    import lxml.html

    page = lxml.html.document_fromstring(
        b"<html>" + markup.encode(), lxml.html.HTMLParser(encoding="utf-8")
    )
    for element in page.xpath("//head | //style | //script | //blockquote"):
        element.drop_tree()
    for element in page.xpath("//br | //p | //div | //tr | //li"):
        element.tail = "\n" + (element.tail or "")
    return str(page.text_content())
