"""Files that were once misread, refused or costly to read."""

import csv
import gzip
import io
import lzma
import os
import sys
import tracemalloc
import zipfile
from decimal import Decimal

import lightgbm as lgb
import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from gbrank import read
from gbrank.cli import app
from tests import support

CSV = "qid,label,a\n1,1,5\n1,0,6\n2,0,7\n"
LETOR = "1 qid:1 1:5 2:1 3:9\n0 qid:1 1:6 2:2 3:8\n0 qid:2 1:7 2:4 3:9\n"
POOL = "1\t1\t5\t1\t9\n0\t1\t6\t2\t8\n0\t2\t7\t4\t9\n"
CD = "0\tLabel\n1\tGroupId\n"


@pytest.mark.parametrize("last", [2, 50_000])
@pytest.mark.parametrize("values", [[1_700_000_000, 1_700_000_020, 1_700_000_040], [2460000.01, 2460000.02, -7]])
def test_10_letor_keeps_values_that_float32_would_merge(write, values, last):
    data = read(write("".join(f"1 qid:1 1:{value} {last}:0.5\n" for value in values)))
    assert [float(data.features[row, 0]) for row in range(3)] == values
    assert data.features[0, last - 1] == 0.5


def test_10_other_letor_files_stay_float32_unless_read_for_a_model(write):
    path = write("1 qid:1 1:1700000020 2:1700000021\n0 qid:1 1:314131554 2:0.1\n")
    assert read(path).features.dtype == np.float32
    train = read(write("1 qid:1 1:1700000000 2:0\n0 qid:1 1:1700000020\n", "train.txt"))
    assert read(path, like=train).features[0].tolist() == [1700000020, 1700000021]


@pytest.mark.parametrize("text", ["qid,stars,x,y\n1,2,3,4\n1,0,5,6\n", "qid,stars,price,Y\n1,2,30,4.5\n1,0,50,-6\n"])
def test_11_y_is_not_guessed_beside_a_likelier_label(write, text):
    with pytest.raises(ValueError, match="'stars'.*label="):
        read(write(text))
    assert read(write(text), label="stars").labels.tolist() == [2, 0]


@pytest.mark.parametrize(
    ("header", "features"), [("label,x,y", ["x", "y"]), ("y,x1,x2", ["x1", "x2"]), ("y,x,doc_id", ["x"])]
)
def test_11_y_is_the_label_only_as_the_last_choice(write, header, features):
    data = read(write(f"qid,{header}\n1,2,3,4\n1,0,5,6\n"))
    assert (data.labels.tolist(), data.feature_names) == ([2, 0], features)


@pytest.mark.parametrize("name", ["rank", "Result Rank", "pos", "timestamp", "time_stamp", "ts", "event_time"])
def test_12_ranks_and_timestamps_do_not_become_features_unasked(write, name):
    path = write(f"qid,click,{name},page_rank\n1,1,1,5\n1,0,2,6\n")
    with pytest.raises(ValueError, match=name):
        read(path)
    assert read(path, drop=name).feature_names == ["page_rank"]
    assert read(path, features=[name]).feature_names == [name]


def test_12_the_data_tells_which_column_took_each_role(write):
    data = read(write("Search ID,Click,rank,a\n1,1,1,5\n1,0,2,6\n"), position="rank")
    assert data.roles == {"qid": "Search ID", "label": "Click", "position": "rank"}


@pytest.mark.parametrize("space", ["\u00a0", "\u202f"])
@pytest.mark.parametrize("text", ["qid,label,a\nq{},1,5\nq,0,6\n", "1 qid:q{} 1:5\n0 qid:q 1:6\n"])
def test_13_a_no_break_space_splits_no_query(write, text, space):
    assert read(write(text.format(space))).qid.tolist() == ["q", "q"]


def test_13_a_no_break_space_swallows_no_feature(write):
    with pytest.raises(ValueError, match="line 2, a no-break space"):
        read(write("1 qid:q 1:5 2:1\n0 qid:q\u00a01:6 2:1\n"))


@pytest.mark.parametrize("text", ["1 1:5\n0 1:6\n0 1:7\n", "1,5\n0,6\n0,7\n"])
@pytest.mark.parametrize(("positions", "expected"), [("3\n1\n3\n", [3, 1, 3]), ("top\nside\ntop\n", [0, 1, 0])])
def test_14_lightgbm_position_files(write, text, positions, expected):
    write("2\n1\n", "data.txt.query")
    write(positions, "data.txt.position")
    assert read(write(text)).columns["position"].tolist() == expected


def test_14_names_of_positions_are_numbered_as_lightgbm_does(write):
    path = write("1 1:5\n0 1:6\n0 1:7\n1 1:2\n")
    write("4\n", "data.txt.query")
    write("b\na\nb\nc\n", "data.txt.position")
    theirs = lgb.Dataset(path, params={"verbosity": -1}).construct().get_field("position")
    assert read(path).columns["position"].tolist() == theirs.tolist()


def test_14_side_files_follow_their_rows(write):
    write("1\n2\n3\n", "data.txt.weight")
    assert read(write("qid,label,a\n1,1,5\n2,0,6\n1,0,7\n")).columns["weight"].tolist() == [1, 3, 2]
    write("1\n\n-2\n3\n", "data.txt.weight")
    with pytest.raises(ValueError, match="line 3 holds -2 in data.txt.weight"):
        read(write(CSV))


def test_14_initial_scores_are_read(write):
    write("0.5\n-1\n2\n", "first.txt.init")
    assert read(write("1 qid:1 1:1\n0 qid:2 1:2\n0 qid:1 1:3\n", "first.txt")).columns["init_score"].tolist() == [
        0.5,
        2,
        -1,
    ]
    write("0\tLabel\n1\tGroupId\n2\tBaseline\n", "data.cd")
    pool = read(write("1\t7\t-0.5\t3\n0\t7\t1.5\t4\n"))
    assert pool.columns["init_score"].tolist() == [-0.5, 1.5] and pool.features.tolist() == [[3], [4]]
    write("0\tLabel\n1\tGroupId\n2\tBaseline\n3\tBaseline\n", "data.cd")
    with pytest.raises(ValueError, match="several Baseline columns"):
        read(write("1\t7\t-0.5\t3\t1\n0\t7\t1.5\t4\t2\n"))


@pytest.mark.parametrize(
    "text", [LETOR, "stars\tquery\tp\tq\tr\n" + POOL, "s\tuser\tp\tq\tr\n" + POOL, POOL.replace("\t", ",")]
)
def test_14_a_description_holds_for_libsvm_and_under_a_header(write, text):
    write(CD + "2\tAuxiliary\n3\tWeight\n4\tCateg\tshop\n", "data.cd")
    data = read(write(text))
    assert (data.feature_names, list(data.schema.categories)) == (["shop"], ["shop"])
    assert (data.labels.tolist(), data.columns["weight"].tolist()) == ([1, 0, 0], [1, 2, 4])


def test_14_the_only_description_of_a_folder_holds_where_it_fits(write):
    write(CD + "2\tAuxiliary\n", "pool.cd")
    assert read(write("label\tqid\tp\tq\tr\n" + POOL)).feature_names == ["q", "r"]
    assert read(write(CSV)).feature_names == ["a"]
    assert read(write(LETOR)).feature_names == ["f1", "f2", "f3"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_33_read_does_not_hang_after_a_fork(write):
    code = """
import os, signal, sys, gbrank
for path in sys.argv[1:]:
    gbrank.read(path)
if os.fork() == 0:
    signal.alarm(20)
    for path in sys.argv[1:]:
        try:
            print(len(gbrank.read(path).labels), flush=True)
        except RuntimeError as error:
            print("spawn" in str(error), flush=True)
    os._exit(0)
os.wait()
"""
    assert support.run_python(code, write(LETOR), write(CSV, "data.csv")).split() in (["3", "True"], ["3", "3"])


def test_37_work_grows_in_line_with_the_columns(write):
    def calls(width):
        path = write("qid,label," + ",".join(f"c{n}" for n in range(width)) + ("\n1,1" + ",2" * width) * 3)
        events = []
        sys.setprofile(lambda *event: events.append(None))
        try:
            read(path)
        finally:
            sys.setprofile(None)
        return len(events)

    calls(2)
    assert calls(400) < 4.5 * calls(100)


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's count of memory")
def test_38_blank_lines_take_no_memory(write):
    header, row = "qid,label," + ",".join(f"c{n}" for n in range(30)), "1,1" + ",2" * 30
    path = write(gzip.compress((header + "\n" * 2_000_000 + row).encode()), "data.csv.gz")
    code = "import sys, gbrank; print(len(gbrank.read(sys.argv[1]).labels), open('/proc/self/status').read())"
    words = support.run_python(code, path).split()
    assert words[0] == "1" and int(words[words.index("VmHWM:") + 1]) < 450_000


@pytest.mark.parametrize("text", [CSV, LETOR])
def test_38_an_archive_that_swells_beyond_the_limit_is_refused(write, text):
    path = write(gzip.compress(text.encode()) + gzip.compress(b" " * 2**22 + b"\n") * 30, "data.gz")
    with pytest.raises(ValueError, match="500 times its size"):
        read(path)


def test_39_a_high_index_costs_little_more_than_its_names(write):
    read(write(LETOR))
    tracemalloc.start()
    data = read(write("1 qid:1 1:2 499999:3\n0 qid:1 1:1\n"))
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert data.features.shape == (2, 499_999) and data.features[0, 499_998] == 3
    assert peak < held + 25e6


def test_40_decimal_columns_in_parquet(tmp_path):
    numbers = [Decimal("1.5"), Decimal("0")]
    pl.DataFrame({"qid": 1, "label": numbers, "a": numbers, "w": numbers}).write_parquet(tmp_path / "d.parquet")
    data = read(tmp_path / "d.parquet", weight="w")
    assert data.labels.tolist() == data.features[:, 0].tolist() == data.columns["weight"].tolist() == [1.5, 0]


def test_41_predict_takes_letor_without_labels(write, tmp_path):
    X, y, qid, _ = support.toy(20)
    rows = [f"qid:{q} " + " ".join(f"{n}:{v:.4f}" for n, v in enumerate(x, 1)) for q, x in zip(qid, X, strict=True)]
    labelled = write("".join(f"{label} {row}\n" for label, row in zip(y, rows, strict=True)))
    config = write(f"data: {{path: {labelled.name}}}\nmodel: {{min_trees: 5, max_trees: 5}}\n", "run.yaml")

    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)))
        assert result.exit_code == 0, (result.output, result.exception)

    run("train", config, "--out", tmp_path / "run")
    for path in labelled, write("\n".join(rows) + "\n", "new.txt"):
        run("predict", tmp_path / "run", path, "--out", path.with_suffix(".csv"))
    assert pl.read_csv(tmp_path / "new.csv").equals(pl.read_csv(tmp_path / "data.csv").drop("label"))
    with pytest.raises(ValueError, match="label must be .* line 1 holds nothing"):
        read(tmp_path / "new.txt")


@pytest.mark.parametrize("word", ["na", "NA", "null"])
def test_41_lightgbm_words_for_missing(write, word):
    np.testing.assert_array_equal(read(write(f"1 qid:1 1:{word} 2:3\n")).features, [[np.nan, 3]])


@pytest.mark.parametrize("word", ["-", "#NA", "1.#IND"])
def test_41_catboost_words_for_missing(write, word):
    write(CD, "data.cd")
    np.testing.assert_array_equal(read(write(f"1\t7\t{word}\t3\n0\t7\t2\t4\n")).features, [[np.nan, 3], [2, 4]])


@pytest.mark.parametrize("name", ["data.cd", "pool.cd"])
def test_41_a_cell_named_query_makes_no_header(write, name):
    write(CD + "2\tCateg\n", name)
    data = read(write("1\t7\tshoe\t3\n0\t7\tquery\t4\n2\t8\tsession\t5\n"))
    assert (data.labels.tolist(), data.features[:, 1].tolist()) == ([1, 0, 2], [3, 4, 5])


def test_41_a_letor_comment_makes_no_header(write):
    assert read(write(LETOR.replace("\n", " # doc,query,shoes\n"))).features.shape == (3, 3)


def test_45_binary_files_get_their_true_cause(write):
    workbook, feather, parquet, array = (io.BytesIO() for _ in range(4))
    with zipfile.ZipFile(workbook, "w") as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")
    pl.read_csv(CSV.encode()).write_ipc(feather)
    pl.read_csv(CSV.encode()).write_parquet(parquet)
    np.save(array, np.ones(3))
    causes = {"xlsx": workbook, "Feather": feather, "in .parquet": parquet, "binary": array}
    causes = {cause: file.getvalue() for cause, file in causes.items()} | {"xz": lzma.compress(CSV.encode())}
    for cause, content in causes.items():
        with pytest.raises(ValueError, match=f"data.txt: .*{cause}") as caught:
            read(write(content))
        assert "UTF-8" not in str(caught.value)
    with pytest.raises(ValueError, match="not gzipped"):
        read(write(CSV, "data.csv.gz"))


def test_the_limit_of_the_csv_module_is_left_as_it_was(write):
    before = csv.field_size_limit()
    assert (
        len(read(write('qid,label,title,a\n1,1,tv 40",5\n1,0,' + "b" * 2 * before + ",\n"), drop="title").labels) == 2
    )
    assert csv.field_size_limit() == before
