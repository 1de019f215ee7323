"""Everything public has help and real types, and the examples in its help run."""

import ast
import asyncio
import doctest
import inspect
import os
import re
import sys

import numpy as np
import pytest

import aarray as aa
from aarray import control
from tests.support.public import documented, parameters

DOCUMENTED = documented()


def described(text):
    """The names under a docstring's Parameters."""
    section = re.search(r"^Parameters\n-+\n(.*?)(?=^\S[^\n]*\n---|\Z)", text, re.M | re.S)
    heads = re.findall(r"^(\S.*?)(?: :.*)?$", section[1] if section else "", re.M)
    return {name.strip(" *") for head in heads for name in head.split(",")}


@pytest.mark.parametrize("name", DOCUMENTED)
def test_help_describes_every_parameter(name):
    thing = DOCUMENTED[name]
    text = inspect.cleandoc(thing.__doc__ or "")
    assert text and not re.search(r"^\{\w+\}$", text, re.M)
    wanted = set(aa.configure()) if thing is aa.configure else set(parameters(thing))
    assert described(text) == wanted


def test_configure_has_a_typed_keyword_for_every_setting():
    assert set(control.Changes.__annotations__) == set(aa.configure())


def test_few_parameters_take_anything():
    types = [p.annotation for thing in DOCUMENTED.values() for p in parameters(thing).values()]
    assert inspect.Parameter.empty not in types
    assert sum(str(each).strip("'") == "Any" for each in types) < len(types) / 10


async def run_example(example, namespace, capsys):
    code = compile(example.source, "<docstring>", "single", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if inspect.iscoroutine(outcome := eval(code, namespace)):
        await outcome
    printed = capsys.readouterr().out
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.OutputChecker().check_output(example.want, printed, flags), (
        f"{example.source}printed {printed}and not {example.want}"
    )


@pytest.mark.parametrize("name", [k for k, v in DOCUMENTED.items() if ">>>" in (v.__doc__ or "")])
def test_examples_run(name, capsys, monkeypatch, tmp_path):
    if name == "aa.default_device" and not hasattr(os, "memfd_create"):
        pytest.skip("its example needs cpu_shared")

    async def run_all():
        namespace = {"aa": aa, "np": np, "asyncio": asyncio}
        for example in doctest.DocTestParser().get_examples(DOCUMENTED[name].__doc__):
            await run_example(example, namespace, capsys)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "displayhook", sys.__displayhook__)
    asyncio.run(run_all())
