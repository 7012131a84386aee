import polars as pl
import pytest

from gbrank.cli import main
from tests.support import toy


@pytest.fixture
def write(tmp_path):
    def save(content, name="data.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that holds train.csv and test.csv. Returns its output, or its error message."""
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("train.csv", "test.csv")):
        X, y, qid, _ = toy(seed=seed)
        ids = [f"=<script>alert({q})</script>" for q in qid]
        frame = pl.DataFrame(X, list("abcd")).with_columns(qid=pl.Series(ids), label=y)
        frame.sample(fraction=1, shuffle=True, seed=0).write_csv(name)

    def run(command, config=None, fails=False):
        if config is not None:
            (tmp_path / "c.yaml").write_text(config)
        with pytest.raises(SystemExit) as stopped:
            main(command.split())
        assert bool(stopped.value.code) == fails, stopped.value.code
        return stopped.value.code if fails else capsys.readouterr().out

    return run
