"""The one owner of Numba's options.

Compiled code runs without Numba's reference counting, so it cannot allocate: callers pass scratch memory in.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering

Compiled = Callable[..., Any]

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


class _LowerForSize(Lower):
    def setup_function(self, description: Any) -> None:
        super().setup_function(description)
        self.function.attributes.add("optsize")


@register_pass(mutates_CFG=True, analysis_only=False)
class _LoweringForSize(NativeLowering):
    _name, lowering_class = "gbrank_lowering_for_size", _LowerForSize


class _InnerCompiler(CompilerBase):
    """Leaves unrolling to the entry that inlines the function. Unrolled anew in each caller, loops compile slowly."""

    def define_pipelines(self) -> list[Any]:
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [(_LoweringForSize if one is NativeLowering else one, text) for one, text in pipeline.passes]
        pipeline.finalize()
        return [pipeline]


def jit(function: Compiled, *, allocates: bool = False) -> Compiled:
    """A function that only other compiled code calls. One that `allocates` runs users' code, and checks bounds."""
    if allocates:
        return njit(function, no_cpython_wrapper=True, _nrt=True, boundscheck=True, **_OPTIONS)
    return njit(
        function, no_cpython_wrapper=True, _nrt=False, forceinline=True, pipeline_class=_InnerCompiler, **_OPTIONS
    )


def driver(function: Compiled) -> Compiled:
    """A loop that takes a function as an argument. Numba can cache its caller only if it is inlined."""
    return njit(function, inline="always", **_OPTIONS)


def entry(function: Compiled) -> Compiled:
    """A function that Python calls. It releases the GIL and is cached on disk."""
    # Numba watches only the entry's own file, and would serve stale code after a change to anything that it calls.
    function.__qualname__ += "_" + _source_digest()
    compiled = njit(function, nogil=True, _nrt=False, **_OPTIONS)
    with suppress(RuntimeError):  # No writable folder, as in a read-only container: compile in each process.
        compiled.enable_caching()
    return compiled


def user_entry(function: Compiled) -> Compiled:
    """An entry around a user's function, which may allocate and cannot be cached."""
    return njit(function, nogil=True, **_OPTIONS)


@cache
def _source_digest() -> str:
    sources = sorted(Path(__file__).parent.parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
