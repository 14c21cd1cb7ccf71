"""Two processes of one job get one decision on each program that spans them."""

import signal

import pytest

from support.daemon import Daemon
from support.jax_worker import VERSIONS, purge, wait_for_entries, workers
from support.tools import free_port, wait_until

JOIN = """
jax.config.update("jax_cpu_collectives_implementation", "gloo")
jax.distributed.initialize("127.0.0.1:{port}", 2, {rank}, cluster_detection_method="deactivate",
                           coordinator_bind_address="127.0.0.1:{port}")
# Gloo would listen on the address of the host's name.
from jax._src.lib import xla_client
gloo = xla_client._xla.make_gloo_tcp_collectives
xla_client._xla.make_gloo_tcp_collectives = lambda **given: gloo(**given, hostname="127.0.0.1")
sharding = jax.sharding.NamedSharding(jax.sharding.Mesh(jax.devices(), ["x"]), P("x"))
x = jax.make_array_from_callback((4,), sharding, lambda index: np.arange(4, dtype="f")[index])
import isocache.jax
# With no cache at all, JAX 0.12.1 hangs in this Gloo collective, so there the sum is known.
add_up = jnp.sum if jax.__version_info__ < (0, 12) else lambda x: jnp.maximum(x, 6)
"""
COMPILE = "total = jax.jit(lambda x: add_up(x) * {}).lower(x).compile()"
HITS = ("same-bytes", "equivalent")


class Job:
    def __init__(self, start, daemon, version):
        port = free_port()
        self.ranks = [start(daemon, version) for _ in range(2)]
        for rank, worker in enumerate(self.ranks):
            worker.send(JOIN.format(port=port, rank=rank))
        for worker in self.ranks:
            worker.receive()

    def use(self, *daemons, **env):
        for worker, daemon in zip(self.ranks, daemons, strict=True):
            worker.run(f"""
                import os, unittest.mock
                with unittest.mock.patch.dict(os.environ, {env!r}):
                    assert isocache.jax.enable(isocache.Client({daemon.url!r}))
                """)

    def compile(self, factor, between=lambda: None, first=0):
        """How often each rank compiled. `between` runs after one rank has begun."""
        self.ranks[first].send(COMPILE.format(factor), f"/rank{first}/job.py")
        between()
        self.ranks[1 - first].send(COMPILE.format(factor), f"/rank{1 - first}/job.py")
        self.runs = [worker.receive() for worker in self.ranks]
        for worker in self.ranks:
            worker.send("result = np.ravel(total(x).addressable_data(0))[0]")
        assert [worker.receive().result for worker in self.ranks] == [6 * factor] * 2
        return [len(run.compiles) for run in self.runs]


@pytest.fixture(scope="module", params=VERSIONS)
def running_job(request, tmp_path_factory):
    with Daemon() as daemon, workers(tmp_path_factory.mktemp("ranks")) as start:
        yield Job(start, daemon, request.param)


@pytest.fixture
def job(running_job, daemon):
    """The job, with a program of factor 2 in a new daemon."""
    running_job.use(daemon, daemon)
    assert running_job.compile(2) == [1, 1]
    wait_for_entries(daemon, 2)  # The CPU backend gives each rank a topology of its own.
    return running_job


def hits(daemon):
    return sum(map(daemon.requests, HITS))


def test_all_compile_when_cold_and_all_load_when_warm(job, daemon):
    assert daemon.requests("waited") == 0
    assert job.compile(2) == [0, 0]
    assert [run.events["cache_hits"] for run in job.runs] == [1, 1]


@pytest.mark.parametrize("first", [0, 1])
def test_all_compile_when_the_entry_appears_between_their_requests(job, daemon, first):
    archive = daemon.request("GET", "/v1/default/archive").body
    purge(daemon)

    def restore():
        wait_until(lambda: daemon.requests("miss") == 3, "the first rank's miss")
        assert daemon.request("POST", "/v1/default/archive", archive).json()["done"]

    assert job.compile(2, restore, first) == [1, 1]
    assert hits(daemon) == 1


@pytest.mark.parametrize("first", [0, 1])
def test_all_compile_when_the_entry_goes_between_their_requests(job, daemon, first):
    def evict():
        wait_until(lambda: hits(daemon) == 1, "the first rank's hit")
        purge(daemon)

    assert job.compile(2, evict, first) == [1, 1]
    assert daemon.requests("miss") == 3


def test_ranks_with_one_target_upload_once(job, start_daemon):
    daemon = start_daemon()
    job.use(daemon, daemon)
    for worker in job.ranks:  # As on accelerators.
        worker.run("""
            patch = unittest.mock.patch("isocache.jax._target._topology", lambda _: "shared")
            patch.start()
            """)
    try:
        assert job.compile(2) == [1, 1]
        wait_for_entries(daemon, 1)
        assert job.compile(2) == [0, 0]
        assert daemon.metric("isocache_uploads_total") == 1
    finally:
        for worker in job.ranks:
            worker.run("patch.stop()")


def test_ranks_with_a_daemon_each_load_until_one_loses_its_daemon(job, daemon, start_daemon):
    other = start_daemon()
    job.use(daemon, other)
    assert job.compile(2) == [1, 1]
    wait_for_entries(other, 1)
    assert job.compile(2) == [0, 0]
    other.stop(signal.SIGKILL)
    assert job.compile(2) == [1, 1]
    assert "cannot use" in job.runs[1].log and "isocache" not in job.runs[0].log


@pytest.mark.parametrize("first", [0, 1])
def test_a_rank_that_comes_after_the_deadline_follows_the_verdict(job, daemon, first):
    job.use(daemon, daemon, ISOCACHE_VOTE_SECONDS="0.2")
    early = job.ranks[first].run(COMPILE.format(2))
    late = job.ranks[1 - first].run(COMPILE.format(2))
    assert len(early.compiles) == len(late.compiles) == 1
    assert "not all ranks voted" in early.log


def test_ranks_that_hold_different_programs_all_compile(job, daemon):
    assert job.compile(5) == [1, 1]
    wait_for_entries(daemon, 4)
    for worker, factor in zip(job.ranks, (2, 5), strict=True):
        worker.send(COMPILE.format(factor))
    assert [len(worker.receive().compiles) for worker in job.ranks] == [1, 1]


def test_verifying_makes_all_compile(job, daemon):
    job.use(daemon, daemon, ISOCACHE_VERIFY="1")
    assert job.compile(2) == [1, 1]
    assert daemon.metric("isocache_reports_total", kind="verified") == 1


def test_a_rank_takes_no_lease_for_a_program_of_its_own(job, daemon):
    local = "result = jax.jit(lambda y: y + 40)(2)"
    run = job.ranks[0].run(f"""
        from jax._src import compiler
        import urllib.request
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({{}}))
        def watch(*arguments, compile=compiler.backend_compile_and_load):
            compiler.backend_compile_and_load = compile
            global metrics
            metrics = direct.open("{daemon.http_url}/metrics").read().decode()
            return compile(*arguments)
        compiler.backend_compile_and_load = watch
        {local}
        lines = [line for line in metrics.splitlines() if line.startswith("isocache_leases")]
        result = [float(line.split()[-1]) for line in lines]
        """)
    assert run.result and not any(run.result)
    wait_for_entries(daemon, 3)
    again = job.ranks[0].run(local)
    assert (again.result, again.compiles) == (42, [])
