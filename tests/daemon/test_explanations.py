import json

import pytest

from support.protocol import TARGET, Worker, mlir
from support.tools import wait_until

CALLBACK = b"""func.func public @main() {
  stablehlo.custom_call @CustomSPMDPartitioning() {backend_config = "140561194291408"} : () -> ()
  return
}"""


@pytest.fixture
def worker(daemon):
    worker = Worker(daemon)
    worker.put(mlir(line=41), b"code", writer="ci", name="step", compile_ms=2500)
    worker.put(mlir(line=41), b"code", {"compiler": "other", "far": "away", "version": "3"})
    return worker


@pytest.mark.parametrize(
    ("source", "target", "kind", "words"),
    [
        (mlir(), TARGET | {"version": "2"}, "other-target", ["target: version 1 → 2 (", "by ci"]),
        (mlir("2.5", line=43), TARGET, "changed-program", ["'m'", "2.5", "train.py:41", "py:43"]),
        (b'{"plan": [1, 2]}', TARGET, "new-program", []),
        (CALLBACK, TARGET, "declined", ["CustomSPMDPartitioning"]),
    ],
    ids=["target", "constant", "new", "declined"],
)
def test_a_miss_is_explained_alike_on_request_in_the_list_and_in_metrics(
    daemon, worker, source, target, kind, words
):
    asked = worker.explain(source, target)
    assert daemon.metric("isocache_store_spellings") == 1
    worker.lookup(source, target)
    [listed] = wait_until(lambda: worker.status()["recent_misses"], "the explanation")
    for explanation in (asked, listed):
        assert explanation["class"] == kind
        assert all(word in explanation["message"] for word in words), explanation
    assert daemon.metric("isocache_misses_total", **{"class": kind}) == 1
    assert daemon.metric("isocache_misses_total") == 1


def test_a_likeness_in_part_counts_for_a_long_program_and_not_for_a_tiny_one(daemon):
    def chain(name, *operations):
        lines = (f"%{i + 1} = stablehlo.{op} %{i} : tensor<f32>" for i, op in enumerate(operations))
        body = "\n".join([*lines, f"return %{len(operations)} : tensor<f32>"])
        return f"module @{name} {{ func.func @main(%0: tensor<f32>) {{\n{body}\n}} }}".encode()

    long = ["abs", "sine", "cosine", "tanh", "log", "sqrt", "rsqrt", "floor", "ceil", "sign"] * 2
    for namespace, start, kind in [
        ("long", long, "changed-program"),
        ("tiny", long[:3], "new-program"),
    ]:
        worker = Worker(daemon, namespace)
        worker.put(chain("one", *start), b"code")
        assert worker.explain(chain("two", *start, "negate"))["class"] == kind


def test_a_hit_is_explained_by_its_provenance(worker):
    explanation = worker.explain(mlir())
    assert explanation["class"] == "hit"
    assert explanation["message"].startswith("compiled as 'step' by ci ")
    assert explanation["message"].endswith("in 2.5 s")


def test_a_purged_entry_is_explained_as_evicted(worker):
    done = json.loads(worker.send("DELETE", "entries?writer=ci").body.splitlines()[-1])
    assert (done["done"], done["changed"]) == (True, 1)
    explanation = worker.explain(mlir())
    assert (explanation["class"], "purged" in explanation["message"]) == ("evicted", True)


def test_a_tokens_name_selects_all_that_it_wrote_and_nothing_else(daemon):
    worker = Worker(daemon)
    for number, writer in enumerate(["ci", "ci/a@x", "ci/b@y", "ci2/a@x", "dev/ci/a@x", "ci@x"]):
        worker.put(mlir(f"{number}.0"), b"code", writer=writer)
    lines = map(json.loads, worker.send("GET", "entries?writer=ci").body.splitlines())
    assert sorted(line["entry"]["writer"] for line in lines if "entry" in line) == [
        "ci",
        "ci/a@x",
        "ci/b@y",
    ]


def test_another_namespace_learns_nothing(daemon, worker):
    stranger = Worker(daemon, "stranger")
    for source in (mlir(line=41), mlir("2.5")):
        assert stranger.explain(source)["class"] == "new-program"
    assert stranger.get(mlir(line=41)).headers["Isocache-Result"] == "unknown-spelling"
    program = worker.get(mlir(line=41)).headers["Isocache-Program"]
    assert stranger.lookup(mlir(line=41), with_program=False, program=program).status == 404
    assert stranger.status()["most_valuable"] == []


def test_names_stay_text_in_logs_and_json(start_daemon):
    daemon = start_daemon("--log-level", "debug")
    worker = Worker(daemon)
    worker.lookup(mlir(), name="a%0Alevel=error%20%22%1B[31m%FF")
    [listed] = wait_until(lambda: worker.status()["recent_misses"], "the explanation")
    assert listed["name"] == 'a\\x0alevel=error "\\x1b[31m\\xff'
    assert all(line.startswith("time=") for line in daemon.log.read_text().splitlines())
