"""Gives all ranks one decision on a program that spans processes.

Each rank posts a ballot in `jax.distributed`'s store, and the lowest rank counts them. The verdict
is a key that can be set only once. Any rank may set it to `compile` at any time, and does so when
it has nothing to load or its deadline passes. All ranks follow whatever the key then holds.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import time
from collections.abc import Iterator
from typing import Any

from jax._src import distributed

from .._log import say
from . import _compare
from ._job import Job

_READ_BACK_SECONDS = 10.0
_MOST_HALVINGS = 8

# Not per Elections: a second `enable` must not use the keys of the first again.
_occurrences: dict[str, Iterator[int]] = {}


class Elections:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._timeouts = 0

    def open(self, job: Job) -> Election | None:
        """None if the ranks have no store to vote in."""
        if distributed.global_state.client is None:
            return None
        # Only what every rank knows without a daemon, and spells alike. Not a plain count of
        # compiles: threads reorder them, and one rank may compile a program that others do not.
        main = next(op for op in job.module.body if "function_type" in op.attributes)
        identity = (job.name, str(main.attributes["function_type"]), [d.id for d in job.devices])
        digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:32]
        occurrence = next(_occurrences.setdefault(digest, itertools.count()))
        # A rank that never votes must not cost the whole deadline for each program.
        seconds = self._seconds / 2 ** min(self._timeouts, _MOST_HALVINGS)
        return Election(self, f"isocache/{digest}/{occurrence}", job, seconds)

    def all_voted(self) -> None:
        self._timeouts = 0

    def failed(self, name: str, error: Exception) -> None:
        self._timeouts += 1
        if self._timeouts == 1:
            say(f"not all ranks voted on {name} within ISOCACHE_VOTE_SECONDS: {error}")


class Election:
    def __init__(self, elections: Elections, prefix: str, job: Job, seconds: float) -> None:
        self._elections = elections
        self._store: Any = distributed.global_state.client
        self._prefix = prefix
        self._job = job
        self._rank = job.backend.process_index()
        self.leads = self._rank == job.ranks[0]
        self.seconds = seconds

    def vote(self, executable: Any, checksum: str) -> str:
        """`load`; `compile`; or `differ`, if each rank has an executable but they do not match."""
        verdict = self._round("bytes", checksum if executable else "")
        if verdict != "compile":  # The others take every rank's ballot.
            self._elections.all_voted()
        if verdict == "differ":
            # Two daemons may hold the uploads of two ranks: other bytes for one optimized program.
            summary = ""
            with contextlib.suppress(Exception):
                summary = _compare.digest(executable)
            verdict = self._round("program", summary)
        return verdict

    def claim_upload(self, destination: str) -> bool:
        """True for just one of the ranks that would upload the same entry to the same daemon."""
        return self._set(f"upload/{hashlib.sha256(destination.encode()).hexdigest()}", "taken")

    def _round(self, name: str, ballot: str) -> str:
        deadline = time.monotonic() + self.seconds
        self._set(f"{name}/{self._rank}", ballot or "none")
        proposal = "compile"
        try:
            if ballot and not self.leads:
                return self._get(f"{name}/verdict", deadline)
            if ballot:
                proposal = self._count(name, ballot, deadline)
        except Exception as error:
            self._elections.failed(self._job.name, error)
        if self._set(f"{name}/verdict", proposal):
            return proposal
        with contextlib.suppress(Exception):
            return self._get(f"{name}/verdict", time.monotonic() + _READ_BACK_SECONDS)
        return "compile"  # The store is gone, and JAX is about to end the job.

    def _count(self, name: str, own: str, deadline: float) -> str:
        verdict = "load"
        for rank in self._job.ranks[1:]:
            ballot = self._get(f"{name}/{rank}", deadline)
            if ballot == "none":
                return "compile"
            if ballot != own:
                verdict = "differ"
        return verdict

    def _get(self, key: str, deadline: float) -> str:
        milliseconds = max(int(1000 * (deadline - time.monotonic())), 1)
        return str(self._store.blocking_key_value_get(f"{self._prefix}/{key}", milliseconds))

    def _set(self, key: str, value: str) -> bool:
        """False if the key was set already."""
        try:
            self._store.key_value_set(f"{self._prefix}/{key}", value)
        except Exception:
            return False
        return True
