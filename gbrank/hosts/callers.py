"""Finding the training that a callback serves. Hosts tell it neither their threads nor the settings that break it."""

import sys
import warnings
from typing import Any

_DEPTH = 20


def _host_frames(host: str) -> list[Any]:
    frames, frame = [], sys._getframe(2)
    for _ in range(_DEPTH):
        if frame.f_globals.get("__name__", "").partition(".")[0] == host:
            frames.append(frame)
        if frame.f_back is None:
            break
        frame = frame.f_back
    return frames


def held_by_host(kind: type, nearest: bool = False) -> list[Any]:
    """The objects of one of a host's public classes that its calling functions hold, the nearest first.

    Going by type, and not by the name of a function or a variable, survives the host's own refactoring.
    """
    found: list[Any] = []
    for frame in _host_frames(kind.__module__.partition(".")[0]):
        found += [value for value in frame.f_locals.values() if isinstance(value, kind)]
        if found and nearest:
            break
    return found


def calling(kind: type, lost: str | None = None) -> Any:
    """The nearest such object, or None. If the host is the caller and holds none, a warning says what is `lost`."""
    if found := held_by_host(kind, nearest=True):
        return found[0]
    if lost and _host_frames(host := kind.__module__.partition(".")[0]):
        warnings.warn(f"gbrank cannot find the {kind.__name__} in this version of {host}, so {lost}.", stacklevel=3)
    return None
