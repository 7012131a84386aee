"""Mixing trees whose thresholds are random (`extra_trees`) with trees that search for them.

Random thresholds resist noisy labels. But LightGBM never draws a feature's highest threshold, so alone they cannot tell
4 stars from 5, or use a feature that is 1 or 2; and they blur sharp steps. So every fourth tree is exact, and draws its
features instead. A run that outlasts the usual length has signal to spare, and goes on with plain exact trees.

The preset asks for this by its `extra_seed`, and leaves `extra_trees` off. So wherever nothing does the mixing, all
trees are exact, which is safe.
"""

import zlib
from typing import Any

from gbrank.hosts.presets import USUAL_LENGTH
from gbrank.hosts.settings import is_set

MIXING_SEED = 20_110_628
_EXACT_EVERY = 4
_FEATURE_SHARE = 0.2
_MOST_STALLS = 3


def mixer_for(params: dict[str, Any]) -> "Mixer | None":
    """None unless the preset asks for one. Each change of settings would restart the draws of DART and GOSS."""
    own_draws = params.get("boosting", "gbdt") != "gbdt" or is_set(params, "data_sample_strategy", "goss")
    asked = params.get("extra_seed") == MIXING_SEED and "extra_trees" not in params
    return Mixer(params) if asked and not own_draws else None


class Mixer:
    """Call it with the booster before each tree."""

    def __init__(self, params: dict[str, Any]) -> None:
        self._share = float(params.get("feature_fraction_bynode", 1))
        self._seeds = int(params.get("seed", 0)), params.get("feature_fraction_seed")
        self._tree, self._stalls = -1, 0
        self._settings: dict[str, Any] = {}

    def __call__(self, booster: Any) -> None:
        # LightGBM drops a tree that found no split. The next one then gets every chance.
        stalled, self._tree = booster.current_iteration() == self._tree, booster.current_iteration()
        self._stalls += stalled
        mixes = self._tree < USUAL_LENGTH and not stalled and self._stalls < _MOST_STALLS
        exact = (self._tree + 1) % _EXACT_EVERY == 0
        settings = {
            "extra_trees": mixes and not exact,
            "feature_fraction_bynode": self._share * (_FEATURE_SHARE if mixes and exact else 1),
        }
        if mixes or settings != self._settings:
            # Seeds that follow the tree's number give a resumed run the trees of an unbroken one.
            seed, given = zlib.crc32(f"{self._seeds} {self._tree}".encode()) % 2**30, dict(booster.params)
            booster.reset_parameter(settings | {"extra_seed": seed, "feature_fraction_seed": seed // 3})
            booster.params, self._settings = given, settings  # So that a run can resume from `booster.params`.
