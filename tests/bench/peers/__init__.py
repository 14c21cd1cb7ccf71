"""isocache beside its peers. Run it through ops/bench."""
