import dataclasses
import gzip
import sys

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from gbrank import read
from gbrank.data.readers import Columns
from tests import support

CSV = "qid,label,bm25,age\n7,1,0.5,1200\n7,0,-1.25,\n9,2,3e-2,4\n"
LETOR = "1 qid:7 1:0.5 2:1200\n0 qid:7 1:-1.25 2:nan\n2 qid:9 1:3e-2 2:4\n"
FEATURES = [[0.5, 1200], [-1.25, np.nan], [0.03, 4]]


def assert_clean(data):
    assert (data.qid.tolist(), data.labels.tolist(), data.group.tolist()) == ([7, 7, 9], [1, 0, 2], [2, 1])
    np.testing.assert_allclose(data.features, FEATURES, rtol=1e-7)


@pytest.mark.parametrize(
    "content",
    [
        *(
            edit(text)
            for text in (CSV, LETOR)
            for edit in (str, str.upper, str.rstrip, "\ufeff{}".format, "\n\n{}\n \n".format)
        ),
        *(text.replace("\n", newline) for text in (CSV, LETOR) for newline in ("\r\n", "\r", "\n\n", " \n")),
        *(CSV.replace(",", separator) for separator in ("\t", ";", "|", " , ")),
        CSV.replace(",", ";").replace(".", ","),
        CSV.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        CSV.replace("1200", '"1,200"').replace(",\n", ",N/A\n"),
        "Export of 2 January,,,\n,,,\n" + CSV + ",,,\n",
        CSV.replace(",", ";").replace(".", ",").replace("1200", "1\u00a0200,0"),
        "Query,shoes,2024\n" + CSV,
        "sep=;\n" + CSV.replace(",", ";"),
        CSV.replace("qid,label", '"Query ID","Relevance"').replace("\n", ",\n"),
        ",qid,label,bm25,age\n0,7,1,0.5,1200\n1,7,0,-1.25,\n2,9,2,3e-2,4\n",
        "qid,label,bm25,age\n7,1,0.5,1200\n9,2,3e-2,4\n7,0,-1.25,\n",
        "# qid:7: a query\n" + LETOR.replace("\n", "#docid = x 1:2\n").replace(" ", "\t"),
        "+1 qid:7 2:1.2E+3 1:.5\n0 qid:7 1:-1.25 2:NaN\n2. qid:9 1:0.03 2:4.\n",
    ],
)
def test_files_as_people_save_them(write, content):
    assert_clean(read(write(content)))
    assert_clean(read(write(gzip.compress(content.encode()), "data.gz")))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("\n# nothing\n", "empty"),
        ("qid,label,a\n", "no rows"),
        (CSV.encode("utf-16"), "not UTF-8"),
        (CSV[:-8], "line 4 has 2 fields, not 4. Is the file truncated"),
        (CSV + "9,1,2,3,4\n", "line 5 has 5 fields"),
        (CSV.replace("0.5", "0.5x"), "line 2 holds '0.5x' in column 'bm25'"),
        (CSV.replace("7,0", "7,"), "label must be .* line 3 holds nothing"),
        (CSV.replace("9,2", ",2"), "qid must be present, but line 4"),
        (CSV.replace("9,2", "1.23457E+15,2"), "spreadsheet has rounded"),
        (CSV + "Total,3,1,1\n", "line 5 is a row of totals"),
        (CSV.replace("9,2", "shoes,2") + "Total,3,1,1\n", "line 5 is a row of totals"),
        (CSV + CSV, "line 5 repeats the header"),
        (CSV.replace("age", "bm25"), "two columns are named 'bm25'"),
        (CSV.replace("age", "click"), "label column could be any of"),
        (CSV.replace("age", "Position"), r"\['Position'\] look like outcomes, positions"),
        (CSV.replace("label", "stars"), "label column is not among"),
        (CSV.replace("qid", "user"), "give its name as qid="),
        (CSV.replace("0.5", '"0,5"'), "mixes decimal commas and points"),
        ("qid;label;a\n1;1;1,234\n", 'decimal=","'),
        (LETOR.replace("2:4", "1000000000:4"), "line 3, '1000000000:4' has a feature index above"),
        (LETOR[:-2], "line 3, '2:' is not index:value"),
        (LETOR[:-5], "truncated"),
        (LETOR.replace("0.5", "0,5"), "line 1, '1:0,5'"),
        (LETOR.replace("2:4", "1:4"), "line 3, '1:4' repeats"),
        (LETOR.replace("2:4", "2:1e99"), "line 3"),
        ("My judgments\n" + LETOR, "line 1, 'My'"),
        (LETOR.replace("0 qid:7", "0"), "line 2 has no qid"),
        ("1 1:2\n0 1:3\n", r"no data.txt.query"),
        ("4 qid:1 # title\n", "no features"),
        ("301 0 DOC-1 1\n", "no features"),
    ],
)
def test_faults_are_named(write, content, message):
    with pytest.raises(ValueError, match=message):
        read(write(content))


TITLES = "qid,label,title,a\n1,1,{},5\n1,0,b,6\n2,0,{},7\n2,1,d,8\n"


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize(
    ("first", "second"),
    [('tv 40"', 'tv 55"'), ('tv 40"', "c"), ('"a,\nb"', '"c ""d"""'), (f'"{"long" * 40_000}"', "c")],
    ids=range(4),
)
def test_quotes_in_text_cells(write, separator, first, second):
    data = read(write((TITLES.format(first, second) + "2,1,e,\n").replace(",", separator)), drop=["title"])
    np.testing.assert_array_equal(data.features[:, 0], [5, 6, 7, 8, np.nan])


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TITLES.format('"big tv', 'tv 55"'), "line 2 has a stray or unclosed quote"),
        (TITLES.format('"a,b"', "c")[:-3], "line 5 has 3 fields"),
        (TITLES.format('"a\n\nb"', "c").replace("7", "x"), "line 6 holds 'x'"),
    ],
)
def test_quotes_hide_no_fault(write, separator, content, message):
    with pytest.raises(ValueError, match=message):
        read(write(content.replace(",", separator)), drop=["title"])


def test_a_truncated_archive_or_parquet_file(write, tmp_path):
    with pytest.raises(ValueError, match="truncated"):
        read(write(gzip.compress(LETOR.encode())[:-12], "data.gz"))
    pl.read_csv(CSV.encode()).write_parquet(tmp_path / "whole.parquet")
    assert_clean(read(tmp_path / "whole.parquet"))
    with pytest.raises(ValueError, match="cut.parquet"):
        read(write((tmp_path / "whole.parquet").read_bytes()[:-20], "cut.parquet"))


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_bad_files_fail_under_a_memory_cap(write):
    files = [write(text, f"{n}.txt") for n, text in enumerate(["1 qid:1 1000000000:1\n", LETOR[:-2], CSV[:-8], ""])]
    code = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
import gbrank
for path in sys.argv[1:]:
    try:
        gbrank.read(path)
    except ValueError:
        print("refused")
"""
    threads = dict.fromkeys(("OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "2")  # Each thread reserves address space.
    assert support.run_python(code, *files, env=threads, timeout=60).split() == ["refused"] * 4


def test_roles_and_selections(write):
    text = "User,Stars,Shop,price,W,seen,note\n007,1,b,5,2,1,x\n7,0,a,6,3,0.5,y\n007,0,,7,2,0.25,z\n"
    data = read(
        write(text),
        qid="user",
        label="stars",
        categorical="shop",
        drop=["note"],
        query_weight="w",
        propensity="seen",
        value="price",
    )
    assert (data.feature_names, data.schema.categories, data.qid.tolist()) == (
        ["Shop", "price"],
        {"Shop": ["a", "b"]},
        ["007", "007", "7"],
    )
    np.testing.assert_array_equal(data.features, [[1, 5], [np.nan, 7], [0, 6]])
    assert (data.targets.query_weights.tolist(), data.targets.propensity.tolist()) == ([2, 3], [1, 0.25, 0.5])
    assert data.source_rows.tolist() == [0, 2, 1]
    with pytest.raises(ValueError, match="propensity must be above 0 and at most 1, but line 2 holds 5"):
        read(write(text), qid="user", label="stars", features=["w"], propensity="price")
    with pytest.raises(ValueError, match="Did you mean 'price'"):
        read(write(text), qid="user", label="stars", features=["prize"])
    assert read(write("qid;label;a\n1;1;1,234\n"), decimal=",").features[0, 0] == 1.234


def test_files_explained_by_their_neighbours(write):
    write("2\n1\n", "data.txt.query")
    write("1\n2\n3\n", "data.txt.weight")
    for text in (LETOR.replace("qid:7", "").replace("qid:9", ""), "1,0.5,1200\n0,-1.25,\n2,0.03,4\n"):
        data = read(write(text))
        np.testing.assert_allclose(data.features, FEATURES, rtol=1e-7)
        assert (data.group.tolist(), data.columns["weight"].tolist()) == ([2, 1], [1, 2, 3])
    write("0\tLabel\n1\tGroupId\n2\tAuxiliary\n3\tNum\tbm25\n", "train.cd")
    data = read(write('1\t7\t"a\t0.5\t1200\n0\t7\tb\t-1.25\t\n2\t9\tc\t0.03\t4\n', "pool.tsv"))
    assert_clean(data)
    assert data.feature_names == ["bm25", "f2"]
    assert read(write("1\t7\ta\t0.5\t\n0\t7\tb\t2\t\n", "pool.tsv")).feature_names == ["bm25"]


@pytest.mark.parametrize("first", ["#1\t1\t5", "1\ttrue\t5", "1\t1,0\t5", "query\tyes\t5"])
def test_a_pool_keeps_its_first_row(write, first):
    write("0\tGroupId\n1\tLabel\n", "data.cd")
    assert read(write(f"\n{first}\n2\t0\t6\n")).features.tolist() == [[5], [6]]


def test_a_description_that_contradicts_the_header_is_refused(write):
    write("0\tLabel\n1\tGroupId\n", "data.cd")
    with pytest.raises(ValueError, match="query id in different columns"):
        read(write(CSV))


def test_a_name_is_never_a_pattern(write):
    assert read(write("qid,label,*,^l.*$\n1,1,2,3\n")).features.tolist() == [[2, 3]]


def test_features_are_chosen_among_a_pool_s_columns(write):
    write("0\tLabel\n1\tGroupId\n2\tAuxiliary\tage\n3\tCateg\tshop\n", "data.cd")
    path = write("1\t7\t30\ta\t5\n0\t7\t40\tb\t6\n")
    assert read(path, features=["age", "f2"]).features.tolist() == [[30, 5], [40, 6]]
    assert read(path, features="SHOP").schema.categories == {"shop": ["a", "b"]}


def test_the_docstring_of_read_names_every_keyword():
    documented = {name for line in read.__doc__.splitlines() for name in line.split(" : ")[0].strip().split(", ")}
    assert {field.name for field in dataclasses.fields(Columns)} <= documented


def test_wide_files_stay_sparse_and_asked_features_are_zero(write):
    data = read(write("1 qid:a 0:2 500000:1\n0 qid:a 7:3\n"))
    assert sparse.issparse(data.features) and data.features.shape == (2, 500_001) and data.features[1, 7] == 3
    assert read(write(LETOR), features=["f5", "f1"]).features[0].tolist() == [0, 0.5]


def test_blocks_join_up_as_in_scikit_learn(write, monkeypatch):
    monkeypatch.setattr("gbrank.data.readers.letor._BLOCK_BYTES", 300)
    rng = np.random.default_rng(0)
    rows = [
        " ".join(
            f"{i}:{rng.normal() * 10.0 ** rng.integers(-30, 30)}" for i in np.flatnonzero(rng.random(30) < 0.3) + 1
        )
        for _ in range(200)
    ]
    text = "".join(f"{n % 3} qid:{n // 7} {row}\n" for n, row in enumerate(rows))
    data, (X, y, qid) = read(write(text)), load_svmlight_file(write(text), query_id=True)
    np.testing.assert_array_equal(data.features, X.toarray().astype(np.float32))
    assert (data.labels == y).all() and (data.qid == qid).all()
    with pytest.raises(ValueError, match="line 201"):
        read(write(text + "1 qid:1 x\n"))


SAMPLES = {
    "catboost/test": (184, 50),
    "lightgbm/rank.test": (768, 300),
    "ranklib/trec_news_2018.test": (41, 5),
    "ranklib/trec_news_2018.train": (782, 5),
    "svmrank_letor/clueweb09_head.txt": (273, 42),
    "svmrank_letor/mq2008_S5_head.txt": (301, 46),
    "svmrank_letor/mslr_head.txt": (232, 136),
}


def test_real_samples_load_or_say_what_is_missing():
    folder = support.real_data("formats")
    assert {name: read(folder / name).features.shape for name in SAMPLES} == SAMPLES
    for path in folder.glob("*/*"):
        if path.relative_to(folder).as_posix() not in SAMPLES:
            with pytest.raises(ValueError, match="no features|label column"):
                read(path)


def test_like_gives_the_same_columns_and_codes(write):
    train = read(write("qid,label,c,on\n1,1,b,True\n1,0,3,False\n1,0,a,True\n"), categorical=["c", "on"])
    test = read(write("QID,ON,label,C\n5,true,1,b\n5,FALSE,0,3.0\n5,,0,new\n", "test.csv"), like=train)
    np.testing.assert_array_equal(test.features, [*train.features[:2], [np.nan, np.nan]])
    assert read(write("1 qid:1 1:5\n", "narrow.txt"), like=read(write(LETOR))).features.tolist() == [[5, 0]]


def test_what_parquet_writers_add(tmp_path):
    frame = pl.read_csv(CSV.encode())
    frame.to_pandas().set_index(np.array([5, 3, 9])).to_parquet(tmp_path / "indexed.parquet")
    frame.write_parquet(tmp_path / "hive", partition_by="qid")
    for name in ("indexed.parquet", "hive"):
        assert_clean(read(tmp_path / name))


def test_ids_stay_whole_or_are_refused(write):
    text = f"qid,label,doc_id,a\n1,1,{2**60 + 1},0\n1,0,,1\n"
    assert read(write(text)).columns["doc_id"].tolist() == [str(2**60 + 1), None]
    with pytest.raises(ValueError, match="doc_id column could be any of"):
        read(write(text.replace(",a", ",item_id")))
    assert read(write("1 qid:1 1:20000001\n"), categorical="f1").schema.categories == {"f1": ["20000001"]}


def test_a_large_file_read_in_parts_is_the_same(tmp_path, monkeypatch):
    frame = pl.read_csv(CSV.encode()).with_columns(pl.col("bm25").cast(pl.Float32), shop=pl.Series(["b", None, "a"]))
    frame.with_columns(pl.Series("^fine.*$", [0.1, 0.2, 0.3]), size=pl.Series([7, 5, 7])).write_parquet(
        tmp_path / "a.pq"
    )
    whole = read(tmp_path / "a.pq", categorical="size")
    monkeypatch.setattr("gbrank.data.readers.table._BATCH_CELLS", 3)
    parts = read(tmp_path / "a.pq", categorical="size")
    assert parts.schema == whole.schema and parts.features[:, 3].tolist() == [0.1, 0.2, 0.3]
    np.testing.assert_array_equal(parts.features, whole.features)
