"""XGBoost's parameters, sorted by who reads them (src/tree/param.h, src/gbm/gbtree.h, src/learner.cc)."""

import json
from collections.abc import Collection, Mapping
from typing import Any

import xgboost as xgb

from gbrank.hosts.settings import ByFeature, Settings, Use, for_each, is_set, uses_of

_DROPOUT = "rate_drop one_drop skip_drop sample_type normalize_type"
USES = uses_of(
    {
        "tree": f"""booster device fail_on_invalid_gpu_id nthread seed seed_per_iteration verbosity validate_parameters
            base_score learning_rate gamma max_depth max_leaves min_child_weight max_delta_step subsample reg_lambda
            reg_alpha sampling_method colsample_bytree colsample_bylevel colsample_bynode tree_method updater max_bin
            grow_policy num_parallel_tree monotone_constraints interaction_constraints max_cat_threshold
            max_cat_to_onehot max_cached_hist_node sparse_threshold {_DROPOUT}""",
        "objective": """lambdarank_pair_method lambdarank_num_pair_per_sample lambdarank_normalization ndcg_exp_gain
            lambdarank_score_normalization lambdarank_unbiased lambdarank_bias_norm boost_from_average
            scale_pos_weight""",
        "call": "eval_metric disable_default_eval_metric",
        "never": """objective num_class num_target multi_strategy num_feature num_trees process_type refresh_leaf
            updater_seq specified_updater debug_synchronize rng_state n_estimators num_boost_round
            early_stopping_rounds""",
    }
)
ALIASES = {
    "eta": "learning_rate",
    "lambda": "reg_lambda",
    "alpha": "reg_alpha",
    "min_split_loss": "gamma",
    "n_jobs": "nthread",
    "random_state": "seed",
}
_ADVICE = for_each(
    {
        "objective": "Give the loss as loss=.",
        "num_class num_target multi_strategy": "A ranker is one sum of trees.",
        "lambdarank_pair_method lambdarank_num_pair_per_sample": "Use gbrank.LambdaRank(truncation=).",
        "lambdarank_normalization lambdarank_score_normalization": "Use gbrank.LambdaRank(normalize=).",
        "lambdarank_unbiased lambdarank_bias_norm": "Give position= or propensity=.",
        "ndcg_exp_gain": "Use gain= of the loss or the metric.",
        "scale_pos_weight": "Use sample_weight=.",
        "eval_metric": "Use metric=, such as metric='ndcg@10'.",
        "n_estimators num_boost_round early_stopping_rounds": "Use max_trees and patience.",
    }
)
_NEEDS = for_each({"skip_drop sample_type normalize_type": "rate_drop or one_drop"})
if tuple(map(int, xgb.__version__.split(".")[:2])) < (3, 3):
    _NEEDS |= for_each({"rate_drop one_drop": "booster=dart"})


def check_params(params: Mapping[str, Any], allowed: Collection[Use]) -> dict[str, Any]:
    names = {name: name for name in USES} | ALIASES
    checked = Settings("XGBoost", names, USES, _ADVICE, _NEEDS).checked(params, allowed)
    if checked.get("booster") == "gblinear":
        raise ValueError("params cannot set booster to 'gblinear': a ranker is one sum of trees.")
    if checked.get("max_leaves"):  # The preset's depth must not cap it.
        checked.setdefault("max_depth", 0)
    return checked


def as_xgboost_takes(params: dict[str, Any]) -> dict[str, Any]:
    """XGBoost wants signs as a tuple, and reads a list of groups as one of names."""
    signs, groups = params.get("monotone_constraints"), params.get("interaction_constraints")
    if isinstance(signs, list):
        params = params | {"monotone_constraints": tuple(signs)}
    if isinstance(groups, list) and all(isinstance(feature, int) for group in groups for feature in group):
        params = params | {"interaction_constraints": json.dumps(groups)}
    return params


def by_feature(params: dict[str, Any], features: ByFeature) -> dict[str, Any]:
    changed: dict[str, Any] = {}
    if signs := params.get("monotone_constraints"):
        changed["monotone_constraints"] = features.values("monotone_constraints", signs, 0)
    if groups := params.get("interaction_constraints"):
        changed["interaction_constraints"] = features.groups("interaction_constraints", groups)
    return as_xgboost_takes(params | changed)


def rewrites_trees(params: Mapping[str, Any]) -> bool:
    return is_set(params, "booster", "dart") or is_set(params, "rate_drop") or is_set(params, "one_drop")


def is_plain_sum(params: Mapping[str, Any]) -> bool:
    return True
