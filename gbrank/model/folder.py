"""Run folders: where one may be written, and what each records."""

import platform
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gbrank.model.model import Model, read_manifest
from gbrank.model.outputs import refuse_existing, whole, write_json

_OWN_FILES = re.compile(
    r"(manifest|versions|results)\.json|model\.(txt|json|cbm)|(summary|per_query)\.csv|config\.yaml|report\.html"
    r"|fits|trials\.log.*|\.gbrank-partial|\.DS_Store"
)
_LIBRARIES = ("gbrank", "numpy", "numba", "polars", "lightgbm", "xgboost", "catboost", "sklearn", "optuna", "dask")


def check_destination(folder: Path, overwrite: bool) -> None:
    """A run may take the place of nothing, of an empty folder, or on request of another run: never of other files."""
    if folder.resolve() in (Path.cwd(), *Path.cwd().parents):
        raise ValueError(f"A run needs a folder of its own, and {folder} holds the working directory.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        try:
            read_manifest(folder)
        except ValueError as error:
            raise FileExistsError(f"{error} It will not be replaced: choose another path.") from error
        refuse_existing(folder, overwrite)
        if foreign := sorted(file.name for file in folder.iterdir() if not _OWN_FILES.fullmatch(file.name)):
            raise FileExistsError(
                f"{folder} also holds {foreign[0]}, which gbrank did not write. Move it, or choose another path."
            )


@contextmanager
def model_folder(model: Model, folder: Path, overwrite: bool) -> Iterator[Path]:
    """Save a model, with whatever else the block writes to the path that it is given."""
    check_destination(folder, overwrite)
    with whole(folder.resolve()) as draft:
        model.save(draft)
        write_versions(draft)
        yield draft


def write_versions(folder: Path) -> None:
    loaded = {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
    write_json(folder / "versions.json", {"python": platform.python_version()} | loaded)
