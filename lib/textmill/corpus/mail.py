"""Extraction of the sender's text from email, and grouping of messages into threads.

Headers, quotations, signatures and footers identify the correspondents. A model trained on them
would score well on known threads and fail to generalise.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from textmill.core.lazy import np, sparse
from textmill.io.mail_headers import has_mail_headers, split_mail
from textmill.io.readers.mail_files import THREAD_HEADERS, read_mail_texts

_REPLY = re.compile(r"(?i)\s*(?:(re|fwd?|aw|wg|sv|rv|tr)(?:\[\d+\])?\s*:|\[[^\]]{1,40}\])")
_QUOTED = re.compile(r"\s*(?:[A-Za-z]{0,3}>|\|>?\s|:\s*>)")
_ATTRIBUTION = re.compile(
    r"(?i)(?:writes|wrote|said|says|schrieb|a écrit|escribió)\s?:\s*$|^In (?:article|message) "
)
_REPLY_MARKER = re.compile(
    r"(?m)^(?:On .{5,200}\s?wrote:|-+ ?Original Message ?-+|From: .*\nSent: )"
)
_SIGNATURE = re.compile(r"(?i)-- ?$|Sent from my \w+|Get Outlook for \w+")
_CLOSING = re.compile(
    r"(?i)(?:(?:best|kind|warm|many) )?"
    r"(?:regards|wishes|thanks|thank you|cheers|best|(?:yours )?sincerely)[,.!]?$"
)
_HORIZONTAL_RULE = re.compile(r"\s*(?:[-_=*~]{10,}|[-_=*~+.|/\\ ]{30,})\s*$")
_FOOTER = re.compile(
    r"(?i)to unsubscribe|mailing list$|/listinfo/|you received this (?:message|e-?mail) because"
    r"|this (?:e-?mail|message)\b.{0,80}\b(?:confidential|intended (?:only|solely))"
)
_MAX_SIGNATURE_LINES = 12


def is_mail_column(texts: Sequence[str]) -> bool:
    """Return whether most of a sample of `texts` have headers or a mail client's reply marker."""
    sample = texts[:: len(texts) // 200 + 1]
    mail_count = sum(
        has_mail_headers(text) or bool(_REPLY_MARKER.search(text[:20_000])) for text in sample
    )
    return 2 * mail_count > len(sample)


def extract_sender_text(mail: str) -> str:
    """Return the subject and body of `mail`, without quotations, signature and footer."""
    import quotequail

    headers, body = split_mail(mail)
    if "mime-version" in headers or "content-transfer-encoding" in headers:
        headers, body = split_mail(
            *read_mail_texts(Path("a mail"), "utf-8", mail.lstrip().encode())
        )
    sender_text = body
    if parts := quotequail.unwrap(body):
        sender_text = "\n".join(parts.get(name, "") for name in ("text_top", "text_bottom"))
        if not sender_text.strip():  # a forward without a comment: use the forwarded text
            sender_text = parts.get("text", "")
    lines = [
        line
        for line in sender_text.split("\n")
        if not _QUOTED.match(line) and not _ATTRIBUTION.search(line)
    ]
    text = "\n".join(lines[: _find_message_end(lines)]).strip()
    return "\n\n".join(filter(None, [_parse_subject(headers)[0], text]))


def _find_message_end(lines: list[str]) -> int:
    """Return the index of the line that starts the closing, signature or footer, or the length."""
    non_empty_indices = [index for index, line in enumerate(lines) if line.strip()]
    for rank, index in enumerate(non_empty_indices[1:], 1):
        line, remaining_count = lines[index].strip(), len(non_empty_indices) - rank
        is_trailer = (
            _SIGNATURE.match(lines[index]) or _HORIZONTAL_RULE.match(line) or _FOOTER.search(line)
        )
        if lines[index] == "-- " or (is_trailer and remaining_count <= _MAX_SIGNATURE_LINES):
            return index
        if _CLOSING.match(line) and remaining_count <= 7:
            next_lines = [lines[next_index] for next_index in non_empty_indices[rank + 1 :]]
            if all(len(next_line.split()) <= 6 for next_line in next_lines):
                return index
    return len(lines)


def _parse_subject(headers: Mapping[str, str]) -> tuple[str, bool]:
    """Return the subject without list tags and reply prefixes, and whether it had such a prefix."""
    subject, is_reply = headers.get("subject", ""), False
    while match := _REPLY.match(subject):
        subject, is_reply = subject[match.end() :], is_reply or bool(match[1])
    return subject.strip(), is_reply


def find_threads(mails: Iterable[str]) -> list[str]:
    """Return a thread key for each of `mails`, or "" for a message with no link.

    Messages are linked by the ids in their headers, and by a shared subject that has a reply.
    """
    from scipy.sparse.csgraph import connected_components

    links, replied_subjects = [], set()
    for mail in mails:
        headers = split_mail(mail)[0]
        subject, is_reply = _parse_subject(headers)
        references = " ".join(headers.get(name.lower(), "") for name in THREAD_HEADERS[1:])
        links.append((subject.casefold(), re.findall(r"<[^<>\s]+>", references)))
        if is_reply and subject:
            replied_subjects.add(subject.casefold())
    nodes: dict[str, int] = {}
    edges = [
        (row, len(links) + nodes.setdefault(name, len(nodes)))
        for row, (subject, ids) in enumerate(links)
        for name in ([subject, *ids] if subject in replied_subjects else ids)
    ]
    node_count = len(links) + len(nodes)
    graph = sparse.coo_matrix(
        (np.ones(len(edges)), np.array(edges, int).reshape(-1, 2).T), (node_count, node_count)
    )
    components = connected_components(graph, directed=False)[1]
    # A thread's key is its smallest id or subject, so that row order does not affect the split.
    thread_keys: dict[int, str] = {}
    for name in sorted(nodes):
        thread_keys.setdefault(components[len(links) + nodes[name]], name)
    return [thread_keys.get(component, "") for component in components[: len(links)]]
