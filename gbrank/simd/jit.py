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


def _compiler_with(attribute: str) -> type[CompilerBase]:
    """Numba's compiler, but the function gets an LLVM attribute for which Numba has no option."""

    class Marking(Lower):
        def setup_function(self, description: Any) -> None:
            super().setup_function(description)
            self.function.attributes.add(attribute)

    @register_pass(mutates_CFG=True, analysis_only=False)
    class Lowering(NativeLowering):
        _name, lowering_class = f"gbrank_lowering_{attribute}", Marking

    class Compiler(CompilerBase):
        def define_pipelines(self) -> list[Any]:
            pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
            pipeline.passes = [(Lowering if one is NativeLowering else one, text) for one, text in pipeline.passes]
            pipeline.finalize()
            return [pipeline]

    return Compiler


# Leaves unrolling to the entry that inlines the function. Unrolled anew in each caller, loops compile slowly.
_InnerCompiler = _compiler_with("optsize")
_ApartCompiler = _compiler_with("noinline")


def jit(function: Compiled, *, allocates: bool = False) -> Compiled:
    """A function that only other compiled code calls. One that `allocates` runs users' code, and checks bounds."""
    if allocates:
        return njit(function, no_cpython_wrapper=True, _nrt=True, boundscheck=True, **_OPTIONS)
    return njit(
        function, no_cpython_wrapper=True, _nrt=False, forceinline=True, pipeline_class=_InnerCompiler, **_OPTIONS
    )


def apart(function: Compiled) -> Compiled:
    """As `jit`, but never inlined, so that its loops have the registers to themselves."""
    return njit(
        function, no_cpython_wrapper=True, _nrt=False, forceinline=False, pipeline_class=_ApartCompiler, **_OPTIONS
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
