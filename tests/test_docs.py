"""The docs' examples run, and their links lead somewhere."""

import ast
import asyncio
import inspect
import re

import pytest

from tests.support.docs import PAGES, examples

#: The optional packages that a page's examples use.
NEEDS = {
    "images.md": ["PIL"],
    "serving.md": ["fastapi", "httpx"],
    "watching.md": ["prometheus_client"],
}


#: Each recipe needs another library, so tests/serve/test_recipes.py runs those.
RUN_WHOLE = [page for page in PAGES if examples(page) and page.name != "recipes.md"]


@pytest.mark.parametrize("page", RUN_WHOLE, ids=lambda p: p.name)
def test_examples_run(page):
    for package in NEEDS.get(page.name, ()):
        pytest.importorskip(package)
    namespace = {"__name__": "__main__"}
    for source in examples(page):
        code = compile(source, str(page), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        outcome = eval(code, namespace)
        if inspect.iscoroutine(outcome):
            asyncio.run(outcome)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
