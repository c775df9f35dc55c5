import re

import pytest

from environment import ROOT

PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if examples(page)])
def test_each_python_example_runs_and_checks_its_own_answer(name):
    for example in examples(PAGES[name]):
        assert "assert " in example
        exec(example, {})


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_to_pages(name):
    targets = re.findall(r"\]\(([^)#]+)", PAGES[name].read_text(encoding="utf-8"))
    assert [target for target in targets if not (PAGES[name].parent / target).exists()] == []
