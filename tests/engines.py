"""Search engines' scoring rules, written from their documentation and source. Nothing here imports gbrank."""

import json
import re

import numpy as np

FORMATS = ["elasticsearch", "solr", "vespa"]


def supplied(exported, table):
    """Each feature's values, by the file beside the model. `table` is an array, or a pandas frame."""
    inputs = json.loads(exported.inputs_path.read_text("utf-8"))["inputs"]
    if isinstance(table, np.ndarray):
        table = dict(zip(dict.fromkeys(one["column"] for one in inputs), table.T, strict=True))
    features = {}
    for one in (one for one in inputs if one["kind"] != "unused"):
        column = table[one["column"]]
        listed = (
            np.array([*column.cat.categories, None], object)[column.cat.codes] if hasattr(column, "cat") else column
        )
        values = np.array(listed.tolist(), object)
        gaps = np.array([value is None or value != value for value in values])
        if one["kind"] != "number":
            values = np.array([one["codes"].get(text_of(value), one["unseen"]) for value in values])
        features[one["name"]] = np.where(gaps, np.nan if one["missing"] is None else one["missing"], values)
    return {name: values.astype(float) for name, values in features.items()}


def text_of(value):
    text = str(value).removesuffix(".0")
    return text.capitalize() if text in ("true", "false") else text


def walked(node, rows, step):
    """`step(node, rows)` gives a leaf's value, or a mask of the rows that go left and the two children."""
    if not isinstance(found := step(node, rows), tuple):
        return np.full(len(rows), found)
    values = np.empty(len(rows))
    for mask, child in ((found[0], found[1]), (~found[0], found[2])):
        if mask.any():
            values[mask] = walked(child, rows[mask], step)
    return values


def elasticsearch_rules(trees, features, rows, unmatched="follows missing"):
    """Go to `yes` where float32 x < condition, and add leaves in float32. Plugin versions differ on NaN."""

    def step(node, rows):
        if "leaf" in node:
            assert node["leaf"] >= 0
            return node["leaf"]
        assert [child["nodeid"] for child in node["children"]] == [node["yes"], node["no"]]
        values = features[node["split"]][rows].astype(np.float32)
        left = (np.nan_to_num(values) if unmatched == "is 0" else values) < np.float32(node["split_condition"])
        if unmatched == "follows missing":
            left[np.isnan(values)] = {node["yes"]: True, node["no"]: False}[node["missing"]]
        return left, *node["children"]

    return sum(walked(tree, rows, step).astype(np.float32) for tree in trees)


def java_float(text):
    assert re.fullmatch(r"-?(Infinity|\d+(\.\d+)?(e[-+]?\d+)?)", text)
    return np.float32(text)


def solr_rules(model, features, rows, before_9_2=False):
    """Normalize, go left where x <= threshold + 1e-6, and add leaves, all in float32."""
    assert model["class"] == "org.apache.solr.ltr.model.MultipleAdditiveTreesModel" and model["features"]
    assert not before_9_2 or list(model["params"]) == ["trees"]
    null_is_zero, normalized = model["params"].get("isNullSameAsZero", True), {}
    for feature in model["features"]:
        values = features.get(feature["name"], np.zeros(len(rows))).astype(np.float32)
        values[np.isnan(values) & null_is_zero] = 0
        if norm := feature.get("norm"):
            assert norm["class"] == "org.apache.solr.ltr.norm.StandardNormalizer"
            with np.errstate(over="ignore"):
                values = (values - java_float(norm["params"]["avg"])) / java_float(norm["params"]["std"])
        normalized[feature["name"]] = values

    def step(node, rows):
        if "feature" not in node:
            return java_float(node["value"])
        assert not (before_9_2 and "missing" in node)
        values = normalized[node["feature"]][rows]
        left = values <= java_float(node["threshold"]) + np.float32(1e-6)
        if not null_is_zero:
            left[np.isnan(values)] = {"left": True, "right": False}[node["missing"]]
        return left, node["left"], node["right"]

    trees = model["params"]["trees"]
    return sum(java_float(tree["weight"]) * walked(tree["root"], rows, step).astype(np.float32) for tree in trees)


def vespa_rules(model, features, rows):
    """The importer writes `x < t`, or `!(x >= t)` for default_left, over doubles."""
    assert model["objective"] == "regression" and model["pandas_categorical"] == []
    names = model["feature_names"]
    assert len(set(names)) == len(names)
    assert all(re.fullmatch(r"[A-Za-z]\w*(\([\w, ]+\)(\.\w+)*)?", name, re.ASCII) for name in names)

    def step(node, rows):
        if "left_child" not in node:
            return node["leaf_value"]
        assert node["decision_type"] != "=="
        values, threshold = features[names[node["split_feature"]]][rows], node["threshold"]
        left = ~(values >= threshold) if node["default_left"] else values < threshold
        return left, node["left_child"], node["right_child"]

    return sum(walked(tree["tree_structure"], rows, step) for tree in model["tree_info"])


def engine_scores(format, exported, table, **version):
    """What the engine gives for a table's rows, less the shift."""
    rules = {"elasticsearch": elasticsearch_rules, "solr": solr_rules, "vespa": vespa_rules}[format]
    model = json.loads(exported.path.read_text("utf-8"))
    return rules(model, supplied(exported, table), np.arange(len(table)), **version).astype(float) - exported.shift


def elasticsearch_scores(exported, X, **version):
    """For an array that holds the features as they reach the plugin."""
    features = dict(zip(exported.features, np.asarray(X, float).T, strict=True))
    return elasticsearch_rules(json.loads(exported.path.read_text("utf-8")), features, np.arange(len(X)), **version)
