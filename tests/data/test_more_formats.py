import gzip

import numpy as np
import polars as pl
import pytest

import gbrank
from tests.support import real_data

FRAME = pl.DataFrame(
    {
        "qid": ["b", "007", "b"],
        "label": [1, 0, 2],
        "doc_id": [2**60 + 1, 5, 6],
        "a": [0.5, None, 2],
        "shop": ["x", "y", "x"],
    }
)
JSON = FRAME.write_ndjson()
WRITERS = {
    "d.jsonl": FRAME.write_ndjson,
    "d.ndjson.gz": lambda path: path.write_bytes(gzip.compress(JSON.encode())),
    "windows.JSONL": lambda path: path.write_bytes(("\ufeff" + JSON.replace("\n", "\r\n\r\n")).encode()),
    "python.jsonl": lambda path: path.write_text(JSON.replace("null", "NaN")),
    "d.feather": lambda path: FRAME.write_ipc(path, compression="zstd"),
    "d[1].ipc": FRAME.write_ipc,
    "stream.arrow": FRAME.write_ipc_stream,
}


@pytest.mark.parametrize("name", WRITERS)
def test_json_lines_and_arrow(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    data = gbrank.read(path, categorical="shop")
    assert (data.qid.tolist(), data.labels.tolist()) == (["b", "b", "007"], [1, 2, 0])
    assert data.columns["doc_id"].tolist() == [str(2**60 + 1), "6", "5"]
    np.testing.assert_array_equal(data.features, [[0.5, 0], [2, 0], [np.nan, 1]])
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match=r"truncated|cut short"):
        gbrank.read(path, categorical="shop")


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ('{"qid": 1, "label": 0, "a": "high"}', "line 3 holds 'high'"),
        ('{"qid": 1, "a": 1}', "line 3 holds nothing"),
        ('{"qid": 1, "label": 0, "b": [1]}', "line 3 holds a list"),
        ('{"qid": 1, "label": 0}{"qid": 1, "label": 0}', "line 3 is not one JSON object"),
        ("[1, 0]", "line 3 must hold a JSON object"),
    ],
)
def test_a_bad_json_line_is_named(tmp_path, line, problem):
    (path := tmp_path / "d.jsonl").write_text(f'{{"qid": 1, "label": 1, "a": 2}}\n\n{line}\n')
    with pytest.raises(ValueError, match=problem):
        gbrank.read(path)


@pytest.mark.parametrize(
    ("comments", "ids"),
    [
        (["#docid = A inc = 1", "", "# inc = 1 DocId=C"], ["A", "C", None]),
        (["# 75\trambo", "#75 rocky", "# 13\trambo"], ["75", "13", "75"]),
        (["# rambo", "# rocky", "# rambo"], None),
        (["# checked", "", "#"], None),
    ],
)
def test_document_ids_in_letor_comments(tmp_path, comments, ids):
    (path := tmp_path / "d.txt").write_text(
        "# docid = Z\n1 qid:1 1:1 {}\n0 qid:2 1:2 {}\n0 qid:1 1:3{}".format(*comments)
    )
    found = gbrank.read(path).columns.get("doc_id")
    assert ids == (None if found is None else found.tolist())


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("svmrank_letor/clueweb09_head.txt", "clueweb09-en0006-78-20618"),
        ("svmrank_letor/mq2008_S5_head.txt", "GX004-93-7097963"),
        ("ranklib/title_judgments.txt", "7555"),
    ],
)
def test_document_ids_of_published_files(name, first):
    assert gbrank.read(real_data(f"formats/{name}"), features=[]).columns["doc_id"][0] == first


@pytest.mark.parametrize(("suffix", "writer"), [("csv", "csv"), ("jsonl", "ndjson"), ("arrow", "ipc")])
def test_several_labels(tmp_path, suffix, writer):
    frame = FRAME.drop("shop").with_columns(click=pl.Series([False, True, True]))
    getattr(frame, f"write_{writer}")(path := tmp_path / f"d.{suffix}")
    data = gbrank.read(path, label=["Click", "label"])
    assert {k: v.tolist() for k, v in data.targets.label_columns.items()} == {"click": [0, 1, 1], "label": [1, 2, 0]}
    assert data.labels.tolist() == [0, 1, 1] and data.feature_names == ["a"]
    assert gbrank.read(path, label=["click"], drop="label").targets.label_columns is None
    problems = {"twice": ["click", "CLICK"], "no column 'buy'": ["click", "buy"], "at least one": []}
    for problem, label in (problems | {"holds nothing in column 'a'": ["click", "label", "a"]}).items():
        with pytest.raises(ValueError, match=problem):
            gbrank.read(path, label=label, features=[])


def test_a_config_names_several_labels_and_predict_needs_none(cli):
    frame = pl.read_csv("train.csv").with_columns(buy=pl.col("label") > 1)
    frame.write_csv("both.csv")
    frame.drop("label", "buy").write_ndjson("new.jsonl")
    config = "data: {path: both.csv, label: [label, buy]}\nmodel: {min_trees: 5, max_trees: 5, label_weights: [1, 3]}"
    assert "label: label, buy" in cli("train c.yaml", config)
    for name in ("both.csv", "new.jsonl"):
        assert "600 rows" in cli(f"predict runs/c {name} --overwrite")
