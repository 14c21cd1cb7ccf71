"""The deadline of a vote among ranks."""

from types import SimpleNamespace

import pytest


class Store(dict):
    """Like jax.distributed's, with the other rank's ballot always the same."""

    other_ballot = None

    def key_value_set(self, key, value):
        self[key] = value

    def blocking_key_value_get(self, key, milliseconds):
        if self.other_ballot is None:
            raise TimeoutError(key)
        return self.other_ballot


@pytest.mark.parametrize(("rank", "answer"), [(0, "sum"), (1, "load")])
def test_deadlines_shrink_until_all_ranks_vote_again(monkeypatch, rank, answer):
    from isocache.jax import _vote

    store = Store()
    state = SimpleNamespace(global_state=SimpleNamespace(client=store))
    monkeypatch.setattr(_vote, "distributed", state)
    job = SimpleNamespace(
        name="step",
        module=SimpleNamespace(body=[SimpleNamespace(attributes={"function_type": "() -> ()"})]),
        devices=[],
        ranks=[0, 1],
        backend=SimpleNamespace(process_index=lambda: rank),
    )
    elections = _vote.Elections(60)

    def vote(executable="loaded"):
        return elections.open(job).vote(executable, "sum"), elections.open(job).seconds

    assert [vote(), vote(), vote(None)] == [("compile", 30), ("compile", 15), ("compile", 15)]
    store.other_ballot = answer
    assert vote() == ("load", 60)
