"""The Python examples in the README and the docs run, and their tables and links are valid."""

import importlib
import re

import matplotlib
import pytest
from sifs_rs import __version__

from helpers.locations import ROOT

EXAMPLES = {
    page.name: "\n".join(blocks)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
}


@pytest.mark.filterwarnings("ignore:The best score lies on the edge")
@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    exec(compile(EXAMPLES[page], page, "exec"), {})


@pytest.fixture
def benches(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benches")
    return importlib.import_module("figures")


def test_every_table_has_benchmark_and_current_version(benches):
    blocks = benches.pages.read_table_texts()
    assert blocks.keys() == {"headline", *benches.TABLES}
    assert [name for name in benches.TABLES if f"sifs-rs {__version__};" not in blocks[name]] == []


def test_headline_matches_tables(benches):
    assert benches.pages.read_table_texts()["headline"] == benches.pages.format_markdown(
        benches.headline.build_table()
    )


def find_anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize(
    "page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_resolve(page):
    for file, anchor in re.findall(
        r"\]\((?!https:)([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")
    ):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in find_anchors(target), (file, anchor)
