"""The folder of a run that can be interrupted and continued."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gbrank.experiment.console import say
from gbrank.model.folder import check_destination, write_versions
from gbrank.model.model import write_manifest
from gbrank.model.outputs import publish

_MARKER = ".gbrank-partial"


@contextmanager
def resumable(out: Path, kind: str, overwrite: bool) -> Iterator[Path]:
    """Work goes on in OUT.partial, which survives an interruption and becomes OUT at the end."""
    check_destination(out, overwrite)
    out = out.resolve()
    partial = out.with_name(out.name + ".partial")
    if (partial / _MARKER).exists():
        say(f"Continuing from {partial}.")
    elif partial.exists() and any(partial.iterdir()):
        raise FileExistsError(f"{partial} is in the way, and gbrank did not write it. Choose another path.")
    partial.mkdir(parents=True, exist_ok=True)
    (partial / _MARKER).touch()
    yield partial
    write_versions(partial)
    write_manifest(partial, kind)
    check_destination(out, overwrite)
    publish(partial, out)
    (out / _MARKER).unlink()
