"""Triton's own Redis back end cannot send a token, and an error from it fails the compile.

This one reads a URL with credentials, and takes trouble for a miss. With it on PYTHONPATH:

    export TRITON_CACHE_MANAGER=triton.runtime.cache:RemoteCacheManager
    export TRITON_REMOTE_CACHE_BACKEND=triton_backend:Backend
    export TRITON_REDIS_URL=redis://NAMESPACE:TOKEN@HOST:PORT
"""

import contextlib
import os

import redis
from triton.runtime.cache import RemoteCacheBackend


class Backend(RemoteCacheBackend):
    def __init__(self, key: str) -> None:
        self._prefix = f"triton:{key}:"
        url = os.environ["TRITON_REDIS_URL"]
        self._redis = redis.Redis.from_url(url, socket_connect_timeout=1, socket_timeout=5)

    def get(self, filenames: list[str]) -> dict[str, bytes]:
        with contextlib.suppress(redis.RedisError):
            values = self._redis.mget([self._prefix + name for name in filenames])
            # Some of a kernel's files may have been evicted, and the rest alone are of no use.
            if None not in values:
                return dict(zip(filenames, values, strict=True))
        return {}

    def put(self, filename: str, data: bytes) -> None:
        with contextlib.suppress(redis.RedisError):
            self._redis.set(self._prefix + filename, data)
