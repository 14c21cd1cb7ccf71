"""Messages go through `logging`: under `-W error`, a `warnings.warn` would fail the job."""

from __future__ import annotations

import logging
from collections.abc import Hashable

logger = logging.getLogger("isocache")

_MAX_MESSAGE = 4000
_MAX_TOPICS = 1000


def say(message: str) -> None:
    """Logs text that may come from a daemon or another user, so without control characters."""
    safe = (c if c.isprintable() else ascii(c)[1:-1] for c in message[:_MAX_MESSAGE])
    logger.warning("isocache: %s", "".join(safe))


class Warner:
    """Says one thing on each topic."""

    def __init__(self) -> None:
        self._said: dict[Hashable, object] = {}

    def __call__(self, topic: Hashable, message: str) -> None:
        mine = object()
        if len(self._said) < _MAX_TOPICS and self._said.setdefault(topic, mine) is mine:
            say(message)
