"""Both hosts listen on every interface while they train, so the scenarios run where only loopback exists."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc", sys.executable]


def test_cluster_scenarios_in_a_network_namespace():
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "-c", ""], capture_output=True).returncode:
        pytest.skip("no loopback-only network namespace can be made here")
    scenarios = Path(__file__).with_name("cluster_scenarios.py")
    command = [*ISOLATED, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", scenarios]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, timeout=400)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]
