"""Run folders: where one may be written, and what each records."""

import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gbrank.model.model import MANIFEST, Model, read_manifest
from gbrank.model.outputs import claimed, refuse_existing, whole, write_json

# A run's manifest lists its files. Runs from before it did could hold these, so this list never grows.
_FILES_OF_UNLISTED_RUNS = (
    *(MANIFEST, "versions.json", "results.json", "model.txt", "model.json", "model.cbm", "summary.csv"),
    *("per_query.csv", "config.yaml", "report.html", "fits", "trials.log", ".gbrank-partial"),
)
_LIBRARIES = ("gbrank", "numpy", "numba", "polars", "lightgbm", "xgboost", "catboost", "sklearn", "optuna", "dask")


def check_destination(folder: Path, overwrite: bool) -> None:
    """A run may take the place of nothing, of an empty folder, or on request of another run: never of other files."""
    if folder.resolve() in (Path.cwd(), *Path.cwd().parents):
        raise ValueError(f"A run needs a folder of its own, and {folder} holds the working directory.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        try:
            own = read_manifest(folder).get("files", _FILES_OF_UNLISTED_RUNS)
        except ValueError as error:
            raise FileExistsError(f"{error} It will not be replaced: choose another path.") from error
        refuse_existing(folder, overwrite)
        if foreign := sorted({file.name for file in folder.iterdir()} - {*own, ".DS_Store"}):
            raise FileExistsError(
                f"{folder} also holds {foreign[0]}, which gbrank did not write. Move it, or choose another path."
            )


@contextmanager
def new_run(folder: Path, overwrite: bool) -> Iterator[Path]:
    """A path for `Model.save`, which becomes `folder` with whatever else the block writes there."""
    with claimed(folder):
        check_destination(folder, overwrite)
        with whole(folder.resolve()) as draft:
            yield draft
            finish_run(draft)
            check_destination(folder, overwrite)  # Other programs heed no claim.


@contextmanager
def model_folder(model: Model, folder: Path, overwrite: bool) -> Iterator[Path]:
    with new_run(folder, overwrite) as draft:
        model.save(draft)
        yield draft


def finish_run(draft: Path) -> None:
    """Record the libraries' versions, and which files are the run's own."""
    loaded = {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
    write_json(draft / "versions.json", {"python": platform.python_version()} | loaded)
    write_json(draft / MANIFEST, read_manifest(draft) | {"files": sorted(file.name for file in draft.iterdir())})
