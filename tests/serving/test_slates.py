"""Every form of a slate gives the scores of the native model on codes that are worked out here."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import gbrank
from gbrank.data import schema
from gbrank.data.schema import Schema

TEXT, IDS = ["colour", "item", "idle"], ["shop", "brand"]
FORMS = {
    "str": lambda frame: frame,
    "object": lambda frame: frame.astype(dict.fromkeys(TEXT + IDS, object)),
    "string": lambda frame: frame.astype(dict.fromkeys(TEXT, "string[python]")),
    "category": lambda frame: frame.astype(dict.fromkeys(TEXT + IDS, "category")),
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow-backed": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.from_pandas,
    "polars categories": lambda frame: pl.from_pandas(frame).cast(dict.fromkeys(TEXT, pl.Categorical)),
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "lists": lambda frame: frame.to_dict("list"),
    "arrays": lambda frame: {name: column.to_numpy() for name, column in frame.items()},
    "series": lambda frame: dict(frame.items()),
    "dicts": lambda frame: frame.to_dict("records"),
    "dicts with None": lambda frame: pl.from_pandas(frame).to_dicts(),
    "dicts with gaps": lambda frame: [
        {key: value for key, value in row.items() if index == 0 or value == value}
        for index, row in enumerate(frame.to_dict("records"))
    ],
}


def table(rows, seed, ids=30):
    """Synthetic rows. With more `ids` than in training, some are new."""
    rng = np.random.default_rng(seed)
    item, shop, brand = rng.integers(0, ids, (3, rows))
    colour = rng.choice(["red", "None", "blue"], rows)
    frame = pd.DataFrame(
        {
            "price": rng.normal(size=rows),
            "colour": colour,
            "stock": rng.integers(0, 9, rows),
            "item": [f"item {one}" for one in item],
            "shop": shop,
            "brand": brand * 10**6,
            "sale": rng.random(rows) < 0.5,
            "idle": "same",
        }
    )
    labels = (frame.price > 0) * 1 + (colour == "None") + item % 2 + shop % 2 + brand % 2 + frame.sale
    for name in ("price", "colour", "item", "shop"):
        frame[name] = frame[name].mask((rng.random(rows) < 0.1) & (np.arange(rows) > 0))
    return frame, labels.to_numpy()


def fit(form):
    frame, labels = table(3000, 0)
    ranker = gbrank.Ranker(max_trees=25, validation_fraction=0, categorical=IDS, n_jobs=1)
    return ranker.fit(form(frame), labels, np.arange(3000) // 10)


@pytest.fixture(scope="module")
def ranker():
    return fit(FORMS["str"])


def expected(ranker, frame):
    coded = frame.copy()
    for name, categories in ranker.model_.schema.categories.items():
        keys = map(int, categories) if name in IDS else categories
        coded[name] = frame[name].map({key: code for code, key in enumerate(keys)})
    return ranker.booster_.predict(coded.to_numpy(float), raw_score=True)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("rows", [1, 200, 900])
def test_each_form_gives_the_native_scores(ranker, form, rows, monkeypatch):
    monkeypatch.setattr(schema, "_BATCH_CELLS", 2500)
    frame, _ = table(rows, 1, ids=40)
    assert_array_equal(ranker.predict(FORMS[form](frame)), expected(ranker, frame))
    shuffled = frame[frame.columns[::-1]].assign(extra="x")
    assert_array_equal(ranker.predict(FORMS[form](shuffled)), expected(ranker, frame))


def test_an_array_of_objects_is_read_by_position(ranker):
    frame, _ = table(200, 1, ids=40)
    assert_array_equal(ranker.predict(frame.to_numpy(object)), expected(ranker, frame))


@pytest.mark.parametrize("form", ["lists", "arrays", "series", "dicts", "dicts with None", "dicts with gaps"])
def test_fit_takes_dicts(ranker, form):
    frame, _ = table(200, 1, ids=40)
    assert_array_equal(fit(FORMS[form]).predict(frame), ranker.predict(frame))


def test_slates_may_share_their_categories_or_bring_others(ranker):
    frame, _ = table(300, 2, ids=40)
    shared = FORMS["category"](frame)
    renumbered = shared.assign(item=shared["item"].cat.reorder_categories(shared["item"].cat.categories[::-1]))
    for source, start in [(shared, 0), (shared, 5), (renumbered, 5), (shared, 100), (renumbered, 200)]:
        rows = slice(start, start + 10)
        assert_array_equal(ranker.predict(source[rows]), expected(ranker, frame[rows]))


@pytest.mark.parametrize("form", ["str", "polars", "lists", "arrays", "dicts"])
def test_errors_name_the_column(ranker, form, monkeypatch):
    monkeypatch.setattr(schema, "_BATCH_CELLS", 2500)
    frame, _ = table(400, 1)
    for wrong, message in [
        (frame.drop(columns="idle"), r"lacks .*\['idle'\]"),
        (frame.assign(stock="3"), "'stock' holds .*numbers are needed"),
        (frame.assign(stock=pd.Timestamp("2020-01-01")), "'stock' holds"),
        (frame.assign(price=np.where(frame.index == 350, -np.inf, 1)), "'price' holds -inf at row 350"),
    ]:
        with pytest.raises(ValueError, match=message):
            ranker.predict(FORMS[form](wrong))
    with pytest.warns(UserWarning, match="Nearly all values of 'colour'"):
        ranker.predict(FORMS[form](frame.assign(colour="RED")))


def test_malformed_dicts_are_errors(ranker):
    frame, _ = table(3, 1)
    columns, rows = frame.to_dict("list"), frame.to_dict("records")
    for wrong, message in [
        (rows[0], "'price' must be a list.*put them in a list"),
        (columns | {"stock": [1]}, "'stock' has 1 rows, but 'price' has 3"),
        (columns | {"stock": [1, "2", 3]}, "'stock' holds '2' at row 1"),
        (columns | {"stock": [1, 2, [3]]}, r"'stock' holds \[3\] at row 2"),
        (columns | {"stock": [1, 2, 10**400]}, "'stock' holds 1000.* at row 2"),
        (columns | {"item": ["a", ["b"], "c"]}, "'item' holds a value that cannot be a category"),
        ([*rows, 5], "row 3 is 5"),
    ]:
        with pytest.raises(ValueError, match=message):
            ranker.predict(wrong)


def test_an_empty_slate_has_no_scores(ranker):
    frame = table(3, 1)[0][:0]
    for slate in ([], frame, frame.to_dict("list"), pl.from_pandas(frame), FORMS["category"](frame)):
        assert ranker.predict(slate).shape == (0,)


def test_a_value_finds_its_category_however_it_is_typed():
    known = Schema(["id"], {"id": ["007", "1", "12", "True", "None", "<NA>", "0.1", "05", "005"]})
    values = [7, "7", 7.0, 1, 1.0, True, "true", 12, "012", "12.0", "None", 0.1, None, pd.NA, np.nan, 5, 13]
    codes = [0, 0, 0, 1, 1, 3, 3, 2, 2, 2, 4, 6, *[np.nan] * 5]
    assert_array_equal(known.encode({"id": values})[:, 0], codes)
    assert known.encode({"id": np.float32([0.1, 12])}).tolist() == [[6], [2]]
    own = Schema(["id"], {"id": list(map(str, range(300)))})
    assert_array_equal(own.encode(np.array([[2, 299, 2.5, -1, 300, np.inf]]).T)[:, 0], [2, 299, *[np.nan] * 4])
    assert_array_equal(own.encode(np.int8([[127], [-3]]))[:, 0], [127, np.nan])
