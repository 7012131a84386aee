"""Writing files and folders whole or not at all, and one writer at a time."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any


def refuse_existing(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} already exists. Choose another path, or pass --overwrite (overwrite=True).")


@contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Keep other writers from `path`, so that what is checked inside the block stays true. A crash frees it."""
    from filelock import FileLock, Timeout

    path = path.resolve()
    lock_file = path.parent / f".{path.name}.lock"
    try:
        held = FileLock(lock_file).acquire(blocking=False)
    except Timeout:
        raise FileExistsError(f"Another run is writing {path}. Wait for it, or choose another path.") from None
    with held:
        try:
            yield
        finally:
            with suppress(OSError):  # Safe while held: filelock never counts a lock on a file that has been removed.
                lock_file.unlink()


@contextmanager
def new_file(path: Path, overwrite: bool, *inputs: Path) -> Iterator[Path]:
    """A draft that becomes the file `path`, which may be none of `inputs`."""

    def check() -> None:
        if path.is_dir():
            raise IsADirectoryError(f"{path} is a folder. Give the name of a file to write.")
        if path.exists() and any(given.exists() and path.samefile(given) for given in inputs):
            raise FileExistsError(f"{path} is also an input, so it will not be replaced. Choose another path.")
        refuse_existing(path, overwrite)

    with claimed(path), whole(path) as draft:
        check()
        yield draft
        check()  # Other programs heed no claim.


@contextmanager
def whole(path: Path) -> Iterator[Path]:
    """A path to write a file or a folder to. It takes the place of `path` only if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex[:8]}-{path.name}")  # With the same suffix, or none.
    try:
        yield draft
        publish(draft, path)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def publish(draft: Path, path: Path) -> None:
    for file in [found for found in draft.rglob("*") if found.is_file()] if draft.is_dir() else [draft]:
        with file.open("rb+") as opened:
            os.fsync(opened.fileno())
    if draft.is_dir() and path.is_dir():  # No system call replaces a full folder, so the old one steps aside first.
        replaced = path.rename(path.with_name(f"{path.name}.replaced-{uuid.uuid4().hex[:8]}"))
        draft.rename(path)
        shutil.rmtree(replaced)
    else:
        draft.replace(path)


def write_json(path: Path, content: Any) -> None:
    path.write_text(json.dumps(content, indent=1, ensure_ascii=False) + "\n", "utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_text("utf-8"))
    except RecursionError:
        raise ValueError(f"{path} is nested too deeply to be gbrank's.") from None
