"""Makes JAX compile through isocache. Needs no call if ISOCACHE_URL is set."""

from __future__ import annotations

from .._client import Client
from .._log import say

__all__ = ["enable"]

_called = False


def enable(client: Client | None = None) -> bool:
    """Sends later compiles through `client`, or through one set up from the environment.

    Returns False, after one warning, if this version of JAX or a setting does not fit. JAX then
    works as it does without isocache.
    """
    global _called
    _called = True
    try:
        from . import _hooks

        _hooks.install(client or Client())
    except Exception as error:
        say(f"JAX will compile without the cache: {error}")
        return False
    return True
