"""mypy and pyright accept every example, and reject a misspelling. `make test-types` runs these."""

import ast
import doctest
import inspect
import json
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import aarray as aa
from aarray.ops import delegated
from tests.support.docs import PAGES, examples
from tests.support.paths import ROOT
from tests.support.public import documented

pytestmark = [pytest.mark.types, pytest.mark.timeout(900)]

IMPORTS = "import asyncio; import numpy as np; import aarray as aa"
ACCEPTED = """
from typing import Any, assert_type

x = aa.zeros(3)
assert_type(x > 0, aa.Array)
assert_type(0 < x, aa.Array)
assert_type(x == x, aa.Array)
assert_type((x != 0) & ~(x <= x), aa.Array)
assert_type(2**x + [1, 2, 3], aa.Array)
assert_type(x @ np.ones(3) * np.float32(2), aa.Array)
assert_type(1 + x @ x - x[0] * 2.5, aa.Array)
assert_type(x.sum(axis=0), aa.Array)
assert_type(x.T.conj().clip(0, 1).flatten().round(2).sort().argmax(-1).max(), aa.Array)
assert_type(x.data, aa.Array)
assert_type(x.indices, aa.Array)
assert_type({x}, set[aa.Array])
assert_type(await x, aa.Array)
assert_type(await x.nnz(), int)
assert_type(await x.numpy(), np.ndarray[Any, Any])
async with x.write() as values:
    values *= 2
x[0] += 1
x @= x
assert_type(x, aa.Array)
x[:] -= 0.1 * x.grad
assert_type(aa.maximum.accumulate(x), aa.Array)
assert_type(aa.nn.relu(x), aa.Array)
aa.gradient(x.astype(aa.bfloat16))
aa.linalg.cond(aa.linalg.multi_dot([x, x]))
aa.random.default_rng(aa.random.SeedSequence(0))
aa.configure(**aa.configure(workers=2, types="numpy"))

def scaled(x: aa.Array, by: float) -> aa.Array:
    return x * by

def count(values: object) -> int:
    return 1

assert_type(aa.compile(scaled)(x, 2.0), aa.Array)
assert_type(await aa.run(count, x), int)
assert_type(await aa.serve.batched(scaled)([1.0], 2.0), aa.Array)
assert_type(await aa.serve.batched(max_size=8)(scaled)([1.0], 2.0), aa.Array)
(await aa.serve.batched(lambda rows: aa.exp(rows))([1.0])).sum()  # To mypy, a lambda's row is Any.
"""
#: Each line must be an error.
REJECTED = """
aa.no_such_name
aa.linalg.no_such_name
aa.random.no_such_name
aa.zeros(3).no_such_name
aa.configure(wrokers=2)
aa.configure(mode="shufled")
aa.sum([1.0], axis="rows")
aa.compile(int.bit_length)("text")
aa.zeros(3) + aa.ones(1).item()
aa.zeros(3).grad.no_such_name
"""


def as_a_module(source):
    """Inside a coroutine if it awaits. Lines keep their numbers, since the first is never code."""
    code = compile(source, "example", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if not code.co_flags & inspect.CO_COROUTINE:
        return IMPORTS + source
    return "async def main() -> None:" + textwrap.indent(source, "    ") + "\n    pass\n" + IMPORTS


def names(path, module):
    """A name that is looked up at first use can exist without a checker seeing it."""
    late = delegated.names(module.__name__) if module in (aa, aa.linalg) else ()
    for name in *module.__all__, *late:
        yield f"{path}.{name}"
        member = getattr(module, name)
        if inspect.ismodule(member) and member.__name__.startswith("aarray"):
            yield from names(f"{path}.{name}", member)


def sources():
    yield "accepted", ACCEPTED
    yield "rejected", REJECTED
    yield "names", "".join(f"\n{name}" for name in names("aa", aa))
    for page in PAGES:
        lines = {}
        for block in examples(page):
            lines.update((at, line) for at, line in enumerate(block.split("\n")) if line)
        if lines:
            yield f"page_{page.stem}", "\n".join(lines.get(at, "") for at in range(max(lines) + 1))
    for name, thing in documented().items():
        if found := doctest.DocTestParser().get_examples(thing.__doc__ or ""):
            yield f"help_{name}", "\n" + "".join(example.source for example in found)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("types")
    for name, source in sources():
        file = folder / (re.sub(r"\W", "_", name) + ".py")
        file.write_text(as_a_module(source), encoding="utf-8")
    for file in (ROOT / "examples").glob("*.py"):  # Side by side, as they import each other.
        shutil.copy(file, folder)
    return folder


def output(folder, *arguments):
    done = subprocess.run([sys.executable, "-m", *arguments], cwd=folder, capture_output=True)
    assert done.returncode == 1, done  # For the lines that must be rejected.
    return done.stdout.decode()


def mypy(folder):
    options = "--config-file= --ignore-missing-imports --output=json"
    cache = f"--cache-dir={ROOT / '.mypy_cache' / 'examples'}"
    for line in output(folder, "mypy", *options.split(), cache, ".").splitlines():
        if (found := json.loads(line))["severity"] == "error":
            yield Path(found["file"]).name, found["line"], found["message"]


def pyright(folder):
    # Some examples need libraries that the tests lack. A docstring shows a value by naming it.
    settings = {"reportMissingImports": False, "reportUnusedExpression": False}
    (folder / "pyrightconfig.json").write_text(json.dumps(settings))
    report = json.loads(output(folder, "pyright", "--outputjson", "--pythonpath", sys.executable))
    for found in report["generalDiagnostics"]:
        if found["severity"] == "error":
            yield Path(found["file"]).name, found["range"]["start"]["line"] + 1, found["message"]


@pytest.mark.parametrize("checker", [mypy, pyright])
def test_only_the_mistakes_are_rejected(checker, folder):
    errors = [*checker(folder)]
    wrong = [f"{file}:{line}: {message}" for file, line, message in errors if file != "rejected.py"]
    assert not wrong, "\n".join(wrong)
    assert {line for _, line, _ in errors} == set(range(2, REJECTED.count("\n") + 1))
