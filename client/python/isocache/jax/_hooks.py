"""Where the cache joins JAX's private compile path.

`compile_or_get_cached` is the way in. If JAX has work of its own to do there (a cache directory,
profile-guided compiles, sharing between hosts), it goes ahead, and the cache joins again at
`_compile_and_write_cache`, with the options that JAX has settled on. Otherwise JAX's function is
skipped, because it computes a cache key even when there is no directory to use it in.
"""

from __future__ import annotations

import contextvars
import functools
import inspect
import types
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax._src import compilation_cache, compiler, config
from jax._src.interpreters import mlir

from .._client import Client
from ._cache import Attempt, Cache
from ._job import Job

_SIGNATURES = {
    "compile_or_get_cached": "backend computation devices compile_options host_callbacks "
    "executable_devices pgle_profiler",
    "backend_compile_and_load": "backend module executable_devices options host_callbacks",
    "_compile_and_write_cache": "backend computation executable_devices compile_options "
    "host_callbacks module_name cache_key",
}

# Takes the options that JAX has settled on, its way to compile, and its cache key.
_AtCompile = Callable[[Any, Callable[[], Any], str], Any]
_at_compile: contextvars.ContextVar[_AtCompile | None] = contextvars.ContextVar(
    "isocache", default=None
)
_installed: _Hooks | None = None


def install(client: Client) -> None:
    """Raises, with JAX untouched, if the hooks do not fit."""
    global _installed
    cache = Cache(client)
    if _installed is None:
        _installed = _Hooks(cache)
    _installed.cache = cache


class _Hooks:
    def __init__(self, cache: Cache) -> None:
        for name, expected in _SIGNATURES.items():
            if not _fits(getattr(compiler, name, None), expected.split()):
                raise RuntimeError(
                    f"jax._src.compiler.{name} in JAX {jax.__version__} is not as isocache knows it"
                )
        self.cache = cache
        self._jax_outer: Callable[..., Any] = compiler.compile_or_get_cached
        self._jax_inner: Callable[..., Any] = compiler._compile_and_write_cache
        vars(compiler).update(
            compile_or_get_cached=self._outer, _compile_and_write_cache=self._inner
        )

    def _outer(
        self,
        backend: Any,
        computation: Any,
        devices: Any,
        compile_options: Any,
        host_callbacks: Sequence[Any],
        executable_devices: Any,
        pgle_profiler: Any = None,
    ) -> Any:
        def through_jax(at_compile: _AtCompile | None) -> Any:
            token = _at_compile.set(at_compile)
            try:
                return self._jax_outer(
                    backend,
                    computation,
                    devices,
                    compile_options,
                    host_callbacks,
                    executable_devices,
                    pgle_profiler,
                )
            finally:
                _at_compile.reset(token)

        job = None
        with self.cache.stepping_aside():
            if self.cache.is_on and _jax_would_cache(backend, executable_devices):
                pgle = _pgle_is_automatic() or config.compilation_cache_expect_pgle.value
                plain = not (pgle or _jax_has_a_store())
                if plain:
                    mlir.dump_module_to_file(computation, "compile")
                job = Job(
                    backend, computation, executable_devices, compile_options, host_callbacks, pgle
                )
        if job is None:
            return through_jax(None)
        if plain:
            compile = functools.partial(
                compiler.backend_compile_and_load,
                backend,
                computation,
                executable_devices,
                compile_options,
                host_callbacks,
            )
            with Attempt(self.cache, job) as attempt:
                return attempt.fetch() or attempt.compile(compile)
        if len(job.ranks) == 1:
            return through_jax(functools.partial(self._after_jax_missed, job))
        # Every rank must vote, so this cannot wait until after JAX's directory, where some may hit.
        with Attempt(self.cache, job, jax_counts=True) as attempt:
            return attempt.fetch() or through_jax(lambda _, compile, __: attempt.compile(compile))

    def _inner(
        self,
        backend: Any,
        computation: Any,
        executable_devices: Any,
        compile_options: Any,
        host_callbacks: Sequence[Any],
        module_name: str,
        cache_key: str,
    ) -> Any:
        compile = functools.partial(
            self._jax_inner,
            backend,
            computation,
            executable_devices,
            compile_options,
            host_callbacks,
            module_name,
            cache_key,
        )
        at_compile = _at_compile.get()
        return at_compile(compile_options, compile, cache_key) if at_compile else compile()

    def _after_jax_missed(
        self, job: Job, options: Any, compile: Callable[[], Any], cache_key: str
    ) -> Any:
        job.options = options
        with Attempt(self.cache, job, jax_counts=True) as attempt:
            if not (executable := attempt.fetch()):
                return attempt.compile(compile)
        with self.cache.stepping_aside():
            if attempt.hit and config.compilation_cache_dir.value:
                seconds = attempt.hit.provenance.compile_seconds
                _write_to_jax_directory(job, cache_key, attempt.hit.executable, seconds)
        return executable


def _fits(function: object, expected: list[str]) -> bool:
    """Has just these parameters, or is somebody's wrapper that passes them on."""
    if not callable(function):
        return False
    parameters = inspect.signature(function).parameters.values()
    names = [p.name for p in parameters if p.kind < p.VAR_POSITIONAL]
    passes_on = any(p.kind == p.VAR_POSITIONAL for p in parameters)
    if passes_on:
        return names == expected[: len(names)]
    return names == expected and len(parameters) == len(expected)


def _pgle_is_automatic() -> bool:
    return bool(config.enable_pgle.value and config.pgle_profiling_runs.value > 0)


def _jax_has_a_store() -> bool:
    return bool(config.compilation_cache_dir.value or config.share_binary_between_hosts.value)


def _jax_would_cache(backend: Any, devices: Any) -> bool:
    checking = getattr(config, "compilation_cache_check_contents", None)
    return (
        config.enable_compilation_cache.value
        and compilation_cache.is_cache_used(backend)
        and not getattr(checking, "value", False)  # JAX wants a real compile to compare with.
        # Compiling for hardware that is elsewhere: nothing can be loaded here.
        and type(backend).__name__ != "CompileOnlyPyClient"
        and len(devices.addressable_device_list) > 0
    )


def _write_to_jax_directory(job: Job, cache_key: str, serialized: bytes, seconds: float) -> None:
    """Hands JAX the bytes as they came: a CPU executable loses its code if serialized again."""
    stand_in = types.SimpleNamespace(
        runtime_type=job.backend.runtime_type,
        serialize=lambda: serialized,
        serialize_executable=lambda _: serialized,
    )
    write: Callable[..., None] = compiler._cache_write
    no_callbacks = [()] if "host_callbacks" in inspect.signature(write).parameters else []
    write(cache_key, seconds, job.name, stand_in, stand_in, *no_callbacks)
