"""Compilation, caching, threads and imports, as a fresh process sees them."""

import subprocess
import sys

import numpy as np
import pytest

from gbrank.simd.scratch import scratch
from gbrank.simd.threads import usable_threads
from tests.support import run_python

CACHE_HITS = """
import gbrank
from gbrank.core.targets import Targets
from gbrank.losses.drivers.queries import entry_of
assert gbrank.BPR().grad_hess([0, 0], [1, 0], [2])[0].tolist() == [-0.5, 0.5]
kernel = gbrank.BPR().kernel(Targets.checked([1, 0], [2]))
print(sum(entry_of(kernel.formula, kernel.bundled, kernel.alone, kernel.compiler).stats.cache_hits.values()))
"""
GRADIENTS = """
import numpy as np, gbrank
from gbrank.losses import LOSSES
data = np.sin(np.arange(200)), np.arange(200) % 3 / 2, [5, 16, 179]
print(*np.ravel([loss().grad_hess(*data) for name, loss in LOSSES.items() if name != "sum"]))
"""
WITH_THE_OTHER_REGISTER_LAYOUT = f"""
from gbrank.simd import lanes
real, asked = lanes.has_avx512, []
lanes.has_avx512 = lambda context: asked.append(context) or not real(context)
{GRADIENTS}
assert asked
"""


def test_four_processes_fill_an_empty_cache_and_the_next_one_reads_it(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    racing = [subprocess.Popen([sys.executable, "-c", CACHE_HITS], stdout=subprocess.DEVNULL) for _ in range(4)]
    assert [process.wait() for process in racing] == [0] * 4
    assert run_python(CACHE_HITS).strip() == "1"


def test_the_code_for_processors_with_and_without_avx512_agrees(tmp_path, monkeypatch):
    expected = np.array(run_python(GRADIENTS).split(), float)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    other = np.array(run_python(WITH_THE_OTHER_REGISTER_LAYOUT).split(), float)
    np.testing.assert_allclose(other, expected, rtol=1e-5, atol=1e-8)


def test_the_import_and_the_help_load_nothing_heavy():
    loaded = run_python("import sys, gbrank, gbrank.cli; print(*sys.modules)").split()
    assert not {"numba", "lightgbm", "xgboost", "catboost", "sklearn", "polars", "matplotlib", "dask"} & set(loaded)


def test_omp_num_threads_caps_the_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert usable_threads(8) == usable_threads(None) == usable_threads(-1) == 1


def test_a_forked_child_can_use_threads():
    code = """
import os, threading
from gbrank.simd.threads import Team

def threads_that_meet():
    both = threading.Barrier(2, timeout=20)
    return len(set(Team(2).run(lambda counter, work: (both.wait(), threading.get_ident())[1], 10**6, 0)))

assert threads_that_meet() == 2
if os.fork() == 0:
    os._exit(int(threads_that_meet() != 2))
print(os.wait()[1])
"""
    assert run_python(code, timeout=60).strip() == "0"


def test_scratch_is_reused_unless_an_interrupt_may_have_left_a_thread_in_it():
    with scratch(64) as first:
        pass
    with pytest.raises(KeyboardInterrupt), scratch(64) as second:
        raise KeyboardInterrupt
    with scratch(64) as third:
        assert np.shares_memory(first, second) and not np.shares_memory(second, third)
