"""Mixing trees whose thresholds are random (`extra_trees`) with trees that search for them.

Random thresholds resist noisy labels. But LightGBM never draws a feature's highest threshold, so alone they cannot tell
4 stars from 5, or use a feature that is 1 or 2; and they blur sharp steps. So every fourth tree is exact, and draws its
features instead. A run that outlasts the usual length has signal to spare, and goes on with plain exact trees.
"""

from typing import Any

_EXACT_EVERY = 4
_FEATURE_SHARE = 0.2
_USUAL_LENGTH = 400


def prepare_next_tree(booster: Any) -> None:
    """Call before each tree of a booster that began with `extra_trees` on."""
    tree = booster.current_iteration()
    own_share = vars(booster).setdefault("_gbrank_share", booster.params.get("feature_fraction_bynode", 1.0))
    early, exact = tree < _USUAL_LENGTH, (tree + 1) % _EXACT_EVERY == 0
    settings = {
        "extra_trees": early and not exact,
        "feature_fraction_bynode": own_share * (_FEATURE_SHARE if early and exact else 1),
    }
    if any(booster.params.get(name) != value for name, value in settings.items()):
        # A reset restarts each feature's generator at extra_seed + its index, so the seed must move well on.
        seed = (int(booster.params.get("seed") or 0) * 7919 + tree * 1_000_003) % 2**30
        booster.reset_parameter(settings | {"extra_seed": seed})
