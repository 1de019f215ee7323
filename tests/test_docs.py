"""The docs' examples run, and the docs name everything that is public."""

import ast
import asyncio
import inspect
import re

import pytest

import aarray as aa
from tests.support.docs import examples
from tests.support.paths import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

#: The optional packages that a page's examples use.
NEEDS = {
    "images.md": ["PIL"],
    "other-libraries.md": ["PIL"],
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


def public_names(module):
    for name in module.__all__:
        yield name
        if inspect.ismodule(member := getattr(module, name)):
            yield from public_names(member)


def test_every_public_name_and_setting_is_documented():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES[1:])
    prose = re.sub(r"```.*?```", "", text, flags=re.DOTALL)
    documented = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", prose))))
    members = [name for name in dir(aa.Array) if not name.startswith("_")]
    assert {*public_names(aa), *members, *aa.configure(), *aa.stats()} - documented == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
