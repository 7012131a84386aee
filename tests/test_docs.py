import re

import numpy as np
import pytest

import gbrank
from tests import support
from tests.doc_examples import blocks, run_page

PAGES = [*sorted(support.ROOT.glob("*.md")), *sorted((support.ROOT / "docs").glob("*.md"))]
WITH_EXAMPLES = [page for page in PAGES if page.name != "cluster.md" and {"python", "yaml"} & dict(blocks(page)).keys()]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page)


def test_the_own_loss_example_is_bpr():
    code = next(code for _, code in blocks(support.ROOT / "docs" / "losses.md") if "PairLoss" in code)
    names, data = {}, support.random_queries([3, 40])
    exec(code, names)
    np.testing.assert_allclose(names["loss"].grad_hess(*data), gbrank.BPR().grad_hess(*data), atol=1e-4)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
