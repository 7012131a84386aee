"""Both hosts listen on every interface while they train, so the scenarios run where only loopback exists."""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support import ROOT

ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc", sys.executable]
SCENARIOS = Path(__file__).with_name("cluster_scenarios.py")


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """All the scenarios share one run, since a cluster is slow to start."""
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "-c", ""], capture_output=True).returncode:
        pytest.skip("no loopback-only network namespace can be made here")
    folder = tmp_path_factory.mktemp("cluster")
    options = ["-q", "-p", "no:cacheprovider", f"--junitxml={folder / 'report.xml'}", f"--basetemp={folder / 'tmp'}"]
    command = [*ISOLATED, "-m", "pytest", *options, SCENARIOS]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, timeout=500)
    assert done.returncode in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED), done.stdout + done.stderr
    return ElementTree.parse(folder / "report.xml")


@pytest.mark.xdist_group("cluster")
@pytest.mark.parametrize("scenario", re.findall(r"^def test_(\w+)", SCENARIOS.read_text("utf-8"), re.MULTILINE))
def test_on_a_cluster(report, scenario):
    cases = [case for case in report.iter("testcase") if case.get("name").partition("[")[0] == f"test_{scenario}"]
    assert cases, "it did not run"
    if problems := [f"{case.get('name')}: {one.tag}\n{one.text}" for case in cases for one in case]:
        pytest.fail("\n".join(problems), pytrace=False)
