"""Client for isocache, a compile cache that matches ML programs by structure."""

from ._client import Client
from ._results import Provenance, Result
from ._target import Target

__all__ = ["Client", "Provenance", "Result", "Target"]
