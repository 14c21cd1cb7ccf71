"""Takes one of JAX's compiles through the cache."""

from __future__ import annotations

import contextlib
import logging
import random
import time
from collections.abc import Callable, Iterator
from typing import Any

import jaxlib.version
from jax._src import config, distributed, monitoring

from .. import _settings
from .._client import Client
from .._log import logger
from .._lookup import Hit, Lookup, SendText
from . import _compare
from ._job import Declined, Job
from ._target import Targets
from ._uploads import Uploads
from ._vote import Election, Elections

_EVENT = "/jax/compilation_cache/"
_DAY = 86400


class Cache:
    """What all compiles of a process share."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.session = client._session
        self.is_on = self.session.mode != "off"
        self.verify_share = _settings.number("VERIFY", None, 0, 1)
        self.elections = Elections(_settings.number("VOTE_SECONDS", None, 60, _DAY))
        self.uploads = Uploads(_settings.number("FLUSH_SECONDS", None, 30, _DAY))
        self.targets = Targets(client._with_extra)
        self.sends_text = False

    @contextlib.contextmanager
    def stepping_aside(self) -> Iterator[None]:
        """Around each use of JAX's private parts, which any release may change."""
        try:
            yield
        except Exception as error:
            message = f"JAX goes on without the cache after {type(error).__name__}: {error}"
            self.session.warn(type(error).__name__, message)


class Attempt:
    """Call `fetch`, and `compile` if that gave nothing. Only the compile itself can raise."""

    def __init__(self, cache: Cache, job: Job, *, jax_counts: bool = False) -> None:
        self.hit: Hit | None = None
        self._cache = cache
        self._job = job
        self._jax_counts = jax_counts  # JAX's own function records the request and the miss.
        self._lookup: Lookup | None = None
        self._election: Election | None = None
        self._to_verify: Any = None
        self._load_error = ""
        self._replace = False

    def __enter__(self) -> Attempt:
        return self

    def __exit__(self, *_: object) -> None:
        if self._lookup:
            self._lookup.release()

    def fetch(self) -> Any:
        """The loaded executable, or None."""
        started = time.monotonic()
        executable = None
        with self._cache.stepping_aside():
            if not self._jax_counts:
                monitoring.record_event(_EVENT + "compile_requests_use_cache")
            if len(self._job.ranks) > 1:
                self._election = self._cache.elections.open(self._job)
            try:
                self.hit = self._find()
            except Declined as reason:
                self._decline(str(reason))
            executable = self._load()
        if self._election:
            verdict = self._election.vote(executable, self._lookup.checksum if self._lookup else "")
            self._replace = verdict == "differ"
            if verdict != "load":
                return None
        if executable and self.hit:
            with self._cache.stepping_aside():
                self._record_hit(self.hit, time.monotonic() - started)
        return executable

    def compile(self, compile: Callable[[], Any]) -> Any:
        started = time.monotonic()
        executable = compile()
        seconds = time.monotonic() - started
        with self._cache.stepping_aside():
            if self._lookup and self._needs_upload(self._lookup, executable):
                serialized = self._job.serialize(executable)
                if self._cache.uploads.submit(self._lookup, serialized, seconds):
                    self._lookup = None  # The upload ends the lease.
                else:
                    self._cache.session.warn("behind", "uploads are behind; some are left out")
                if not config.compilation_cache_dir.value:
                    monitoring.record_event(_EVENT + "cache_misses")
        return executable

    def _find(self) -> Hit | None:
        cache, job = self._cache, self._job
        self._check_cacheable()
        if all(daemon.bypassed for daemon in cache.session.daemons):
            return None
        if not cache.sends_text and (bytecode := job.bytecode()):
            try:
                return self._look_up(bytecode, f"jaxlib/{jaxlib.version.__version__}")
            except SendText:
                self._lookup, cache.sends_text = None, True
        return self._look_up(job.text(), "")

    def _check_cacheable(self) -> None:
        job = self._job
        if job.has_callbacks:
            raise Declined("it has host callbacks, which the program does not describe")
        if len(job.ranks) > 1 and not self._election:
            raise Declined("it spans processes, which cannot vote without jax.distributed")
        if job.under_pgle and len(job.ranks) > 1:
            raise Declined("it spans processes, and profile-guided compiles are on")
        if job.under_pgle and job.options.executable_build_options.fdo_profile:
            raise Declined("it is compiled from a profile of this very run")

    def _look_up(self, program: bytes, producer: str) -> Hit | None:
        cache, job = self._cache, self._job
        # A profile refers to instructions by the names that they have in the executable.
        exact = job.under_pgle or config.compilation_cache_include_metadata_in_key.value
        level = "exact" if exact else cache.client._level
        target = cache.targets.of(job, program)
        self._lookup = Lookup(cache.session, program, target, level, job.name, producer)
        wait_seconds = cache.client._wait_seconds
        if self._election:
            wait_seconds = min(wait_seconds, self._election.seconds / 2)
        # XLA may need every rank inside a compile at once, so none takes a lease to be waited on.
        alone = distributed.global_state.num_processes == 1 and job.backend.process_index() == 0
        return self._lookup.find(wait_seconds, want_lease=alone and len(job.ranks) == 1)

    def _decline(self, reason: str) -> None:
        session = self._cache.session
        if session.explain:
            session.warn((self._job.name, reason), f"miss on {self._job.name}: declined: {reason}")
        session.report_declined(self._job.name, reason)

    def _load(self) -> Any:
        if not self.hit:
            return None
        try:
            executable = self._job.load(self.hit.executable)
        except Exception as error:
            self._load_error = f"{type(error).__name__}: {error}"
            return None
        # One rank draws for all. SystemRandom, so that seeded jobs do not all pick the same hits.
        draws = self._cache.verify_share and (not self._election or self._election.leads)
        if draws and random.SystemRandom().random() < self._cache.verify_share:
            self._to_verify = executable
            return None
        return executable

    def _needs_upload(self, lookup: Lookup, compiled: Any) -> bool:
        """Also reports on the hit, if there was one that was not used."""
        if self._load_error:
            # Only now: had the compile failed too, the fault would be here and not in the entry.
            lookup.report("unloadable", self._load_error)
        elif self._to_verify:
            difference = _compare.first_difference(self._to_verify, compiled)
            lookup.report("disagreed" if difference else "verified", difference)
            if not difference:
                return False
        elif self._replace:
            lookup.replace = True
        elif self.hit:
            return False
        if not lookup.wants_upload:
            return False
        return not self._election or self._election.claim_upload(lookup.destination)

    def _record_hit(self, hit: Hit, seconds: float) -> None:
        origin = hit.provenance
        if self._jax_counts and self._election:  # JAX's function is not reached.
            monitoring.record_event(_EVENT + "compile_requests_use_cache")
        monitoring.record_event(_EVENT + "cache_hits")
        saved = origin.compile_seconds - seconds
        monitoring.record_event_duration_secs(_EVENT + "compile_time_saved_sec", saved)
        monitoring.record_event_duration_secs(_EVENT + "cache_retrieval_time_sec", seconds)
        logger.log(
            logging.WARNING if config.log_compiles.value else logging.DEBUG,
            "isocache: hit on %r, compiled as %r by %r in %.3f s",
            *(self._job.name, origin.name, origin.writer, origin.compile_seconds),
        )
