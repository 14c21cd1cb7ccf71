"""Plans for the example's topology and for each small change to it, and prints the outcomes."""

import dataclasses
import json
import pickle

import plan
from torchrec.distributed.planner.types import Perf, Storage

import isocache

client = isocache.Client()
outcomes = {}


def attempt(label, topology=None, tables=None, batch_size=512):
    topology = topology or plan.example_topology()
    result = plan.plan(client, tables or plan.example_tables(2), topology, batch_size)
    outcomes[label] = result.outcome
    return result.value


def nudged(part, attribute):
    topology = plan.example_topology()
    setattr(part(topology), attribute, getattr(part(topology), attribute) + 1)
    return topology


first, second = attempt("first"), attempt("rebuilt")
assert first is not second and first.plan == second.plan == pickle.loads(pickle.dumps(first)).plan

ranks = plan.example_topology()
ranks.devices[2].rank, ranks.devices[3].rank = 3, 2
attempt("rank", ranks)
for field in dataclasses.fields(Storage):
    attempt(f"storage.{field.name}", nudged(lambda t: t.devices[3].storage, field.name))
for field in dataclasses.fields(Perf):
    attempt(f"perf.{field.name}", nudged(lambda t: t.devices[3].perf, field.name))
for name in "intra_host_bw", "inter_host_bw":
    attempt(name, nudged(lambda t: t.comms_bandwidths, f"_{name}"))
for name in "hbm_mem_bw", "ddr_mem_bw", "ssd_mem_bw", "hbm_to_ddr_mem_bw":
    attempt(name, nudged(lambda t: t, f"_{name}"))
attempt("batch", batch_size=256)
wider = plan.example_tables(2)
wider[1].embedding_dim = 128
attempt("table", tables=wider)
print(json.dumps(outcomes))
