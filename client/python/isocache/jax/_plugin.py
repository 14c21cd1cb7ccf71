"""The `jax_plugins` entry point. JAX calls it just before it starts its backends."""

from __future__ import annotations

import os

from .. import jax as adapter

# XLA and the plug-ins read their variables once, about now. Later changes have no effect.
startup_environment: dict[str, str] = {}


def initialize() -> None:
    startup_environment.update(os.environ)
    if os.environ.get("ISOCACHE_URL", "").strip() and not adapter._called:
        adapter.enable()
