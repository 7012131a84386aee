"""The folder of a run that can be interrupted and continued."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gbrank.experiment.console import say
from gbrank.model.folder import check_destination, finish_run
from gbrank.model.model import write_manifest
from gbrank.model.outputs import claimed, publish

_MARKER = ".gbrank-partial"


@contextmanager
def resumable(out: Path, kind: str, overwrite: bool) -> Iterator[Path]:
    """Work goes on in OUT.partial, which survives an interruption and becomes OUT at the end."""
    with claimed(out):
        check_destination(out, overwrite)
        partial = out.resolve().with_name(out.resolve().name + ".partial")
        if (partial / _MARKER).exists():
            say(f"Continuing from {partial}.")
        elif partial.exists() and any(partial.iterdir()):
            raise FileExistsError(f"{partial} is in the way, and gbrank did not write it. Choose another path.")
        partial.mkdir(exist_ok=True)
        (partial / _MARKER).touch()
        try:
            yield partial
        except BaseException:
            if [file.name for file in partial.iterdir()] == [_MARKER]:  # There is nothing to continue from.
                shutil.rmtree(partial)
            raise
        write_manifest(partial, kind)
        finish_run(partial)
        check_destination(out, overwrite)  # Other programs heed no claim.
        publish(partial, out.resolve())
        (out / _MARKER).unlink()
