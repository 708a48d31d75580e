"""Messages for the user, accumulated and deduplicated across batches."""


class Notes:
    """An ordered set of messages, some of which include a running row count."""

    def __init__(self) -> None:
        self._counts: dict[str, int | None] = {}

    def add_messages(self, *messages: str) -> None:
        self._counts |= dict.fromkeys(messages)

    def add_count(self, template: str, row_count: int) -> None:
        """Add to the total that replaces `{:,}` in `template`. A zero total produces no message."""
        if row_count:
            self._counts[template] = (self._counts.get(template) or 0) + row_count

    def format_messages(self) -> list[str]:
        """Return the messages in insertion order, with their totals substituted."""
        return [
            message.replace("{:,}", f"{row_count:,}", 1) if row_count else message
            for message, row_count in self._counts.items()
        ]
