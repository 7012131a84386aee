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


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(link, page):
    file, _, anchor = link.partition("#")
    target = page.parent / file if file else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)", prose(page))
    assert [link for link in links if not leads_somewhere(link, page)] == []
