"""LightGBM's parameters, sorted by who reads them (src/io/config.cpp, and the code that uses each)."""

import itertools
from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

from gbrank.hosts.settings import ByFeature, Settings, Use, for_each, is_set, uses_of

USES = uses_of(
    {
        "tree": """boosting data_sample_strategy learning_rate num_leaves max_depth min_data_in_leaf verbosity seed
            min_sum_hessian_in_leaf bagging_fraction bagging_freq bagging_seed feature_fraction feature_fraction_bynode
            feature_fraction_seed extra_trees extra_seed max_delta_step lambda_l1 lambda_l2 linear_tree linear_lambda
            min_gain_to_split drop_rate max_drop skip_drop xgboost_dart_mode uniform_drop drop_seed top_rate other_rate
            min_data_per_group max_cat_threshold cat_l2 cat_smooth max_cat_to_onehot monotone_constraints path_smooth
            monotone_constraints_method monotone_penalty feature_contri forcedsplits_filename interaction_constraints
            cegb_tradeoff cegb_penalty_split cegb_penalty_feature_lazy cegb_penalty_feature_coupled use_quantized_grad
            num_grad_quant_bins quant_train_renew_leaf stochastic_rounding max_bin max_bin_by_feature min_data_in_bin
            bin_construct_sample_cnt data_random_seed is_enable_sparse enable_bundle use_missing zero_as_missing
            feature_pre_filter forcedbins_filename num_threads deterministic force_col_wise force_row_wise device_type
            histogram_pool_size gpu_platform_id gpu_device_id gpu_device_id_list gpu_use_dp num_gpu""",
        "objective": """lambdarank_truncation_level lambdarank_norm lambdarank_position_bias_regularization label_gain
            sigmoid objective_seed is_unbalance scale_pos_weight boost_from_average reg_sqrt alpha fair_c
            poisson_max_delta_step tweedie_variance_power bagging_by_query pos_bagging_fraction neg_bagging_fraction""",
        "call": """metric eval_at multi_error_top_k auc_mu_weights num_iterations early_stopping_round first_metric_only
            early_stopping_min_delta categorical_feature header label_column weight_column group_column ignore_column
            two_round precise_float_parser parser_config_file""",
        "cluster": "tree_learner top_k num_machines machines machine_list_filename local_listen_port time_out",
        "never": """objective num_class task config data valid input_model output_model output_result snapshot_freq
            save_binary convert_model convert_model_language metric_freq is_provide_training_metric refit_decay_rate
            saved_feature_importance_type start_iteration_predict num_iteration_predict predict_raw_score pre_partition
            predict_leaf_index predict_contrib predict_disable_shape_check pred_early_stop pred_early_stop_freq
            pred_early_stop_margin""",
    }
)
ADVICE = for_each(
    {
        "objective": "Give the loss as loss=.",
        "num_class": "A ranker is one sum of trees.",
        "lambdarank_truncation_level": "Use gbrank.LambdaRank(truncation=).",
        "lambdarank_norm": "Use gbrank.LambdaRank(normalize=).",
        "lambdarank_position_bias_regularization": "Give position= to learn the bias.",
        "label_gain": "Use gain= of the loss or the metric, or give the gains as labels with gain='linear'.",
        "objective_seed": "Use the loss's seed=.",
        "is_unbalance scale_pos_weight": "Use sample_weight=.",
        "bagging_by_query pos_bagging_fraction neg_bagging_fraction": "bagging_fraction alone samples rows.",
        "metric eval_at first_metric_only": "Use metric=, such as metric='ndcg@10'.",
        "num_iterations early_stopping_round early_stopping_min_delta": "Use max_trees and patience.",
        "categorical_feature": "Use categorical=.",
        "input_model": "Use init_model=.",
        "output_model": "Use gbrank.export or Ranker.save.",
    }
)
_NEEDS = for_each(
    {
        "drop_rate max_drop skip_drop xgboost_dart_mode uniform_drop drop_seed": "boosting=dart",
        "top_rate other_rate": "data_sample_strategy=goss or boosting=goss",
        "bagging_freq bagging_seed": "bagging_fraction or pos_bagging_fraction or neg_bagging_fraction",
        "extra_seed": "extra_trees",
        "linear_lambda": "linear_tree",
        "num_grad_quant_bins quant_train_renew_leaf stochastic_rounding": "use_quantized_grad",
        "monotone_constraints_method monotone_penalty": "monotone_constraints",
        "gpu_platform_id gpu_device_id gpu_device_id_list gpu_use_dp num_gpu": "device_type=gpu or device_type=cuda",
    }
)
_UNSET = {"monotone_constraints": 0, "feature_contri": 1.0}
_UNSET |= {"cegb_penalty_feature_lazy": 0.0, "cegb_penalty_feature_coupled": 0.0}


@cache
def main_names() -> dict[str, str]:
    from lightgbm.basic import _ConfigAliases  # Python has no public list of them.

    return {alias: name for name, aliases in _ConfigAliases._get_all_param_aliases().items() for alias in aliases}


def under_main_names(params: Mapping[str, Any]) -> dict[str, Any]:
    """As LightGBM reads them: a main name wins over an alias."""
    given = {name: value for name, value in params.items() if value is not None}
    return {main_names().get(name, name): value for name, value in given.items()} | given


def check_params(params: Mapping[str, Any], allowed: Collection[Use]) -> dict[str, Any]:
    checked = Settings("LightGBM", main_names(), USES, ADVICE, _NEEDS).checked(params, allowed)
    # The preset's limit on one must not cap the caller's choice of the other.
    if (depth := str(checked.get("max_depth"))).lstrip("-").isdecimal():
        checked.setdefault("num_leaves", 2 ** min(int(depth), 10) if int(depth) > 0 else 31)
    elif "num_leaves" in checked:
        checked.setdefault("max_depth", -1)
    for layout, other in itertools.permutations(("force_row_wise", "force_col_wise")):
        if is_set(checked, layout):
            checked.setdefault(other, False)
    if any(name.endswith("bagging_fraction") for name in checked):  # Alone, LightGBM would ignore it.
        checked.setdefault("bagging_freq", 1)
    return checked


def by_feature(params: dict[str, Any], features: ByFeature) -> dict[str, Any]:
    usual = _UNSET | {"max_bin_by_feature": int(params.get("max_bin", 255))}
    changed: dict[str, Any] = {
        name: features.values(name, params[name], unset) for name, unset in usual.items() if params.get(name)
    }
    if groups := params.get("interaction_constraints"):
        changed["interaction_constraints"] = features.groups("interaction_constraints", groups)
    return params | changed


def rewrites_trees(params: Mapping[str, Any]) -> bool:
    return is_set(params, "boosting", "dart")


def is_plain_sum(params: Mapping[str, Any]) -> bool:
    special = ("linear_tree", "zero_as_missing", "forcedsplits_filename", "forcedbins_filename")
    return not any(is_set(params, name) for name in special)
