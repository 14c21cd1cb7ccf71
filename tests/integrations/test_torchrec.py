"""TorchRec's real sharding planner, through examples/torchrec."""

import json
from pathlib import Path

import pytest

from support.outside import EXAMPLES, run
from support.tools import ROOT, program

pytestmark = pytest.mark.heavy


def test_a_rebuilt_topology_hits_and_any_change_misses(daemon):
    python, folder = program("python", "torch"), EXAMPLES / "torchrec"
    settings = {"ISOCACHE_URL": daemon.url, "PYTHONPATH": f"{ROOT}/client/python:{folder}"}
    first, second = (
        run(python, folder / "plan.py", PYTHONHASHSEED=seed, **settings).stdout.splitlines()
        for seed in (1, 2)
    )
    assert (first[0], second[0]) == ("miss", "same-bytes")
    assert first[1:] == second[1:] and len(first[1:]) == 8

    done = run(python, Path(__file__).parent / "torchrec_variants.py", **settings)
    outcomes = json.loads(done.stdout)
    assert outcomes.pop("rebuilt") == "same-bytes"
    assert {"rank", "storage.hbm", "perf.fwd_comms", "inter_host_bw"} <= outcomes.keys()
    assert outcomes == dict.fromkeys(outcomes, "miss")
