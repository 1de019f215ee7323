"""Runs the examples in the installed NumPy's docstrings with NumPy, and again with aarray.

`python -m tests.support.numpy_examples` prints the shares, and every example that disagrees.
"""

import ast
import builtins
import contextlib
import contextvars
import doctest
import functools
import io
import re
import tempfile
import types
import warnings
from collections import Counter
from typing import NamedTuple
from unittest import mock

import numpy as np

import aarray as aa

#: The docstrings that are left out whole, by the reason.
LEFT_OUT = {
    "strings": "base_repr binary_repr bytes_ char character fromregex fromstring mintypecode str_ "
    "strings typename",
    "dates": "busday_count busday_offset busdaycalendar datetime64 datetime_as_string "
    "datetime_data is_busday isnat timedelta64",
    "structured arrays": "rec recarray record void",
    "masked arrays": "ma",
    "printing": "array2string array_repr array_str format_float_positional "
    "format_float_scientific get_printoptions info printoptions set_printoptions show_config "
    "show_runtime",
}
_NAMES = " ".join(LEFT_OUT.values()).split()
#: In the others, so is a statement that uses one of those, that plots, or that names a dtype of
#: strings. `is_left_out` adds those that make such an array, and `compare` those that need them.
_LEFT_OUT = re.compile(rf"\bnp\.({'|'.join(_NAMES)})\b|matplotlib|\bplt\b|'[SU]\d+'")
#: Of a larger array, only the shape and dtype are compared. One example makes a gigabyte.
_MOST_ELEMENTS = 10_000_000


class Outcome(NamedTuple):
    """Of one statement in the docstring of `name`."""

    name: str
    #: "agrees", "raises", "differs", or "follows" if it needs a variable that one of those spoilt.
    verdict: str
    detail: str


def docstrings():
    owners = {"": np, "linalg.": np.linalg, "fft.": np.fft, "ndarray.": np.ndarray}
    seen = set()
    for prefix, owner in owners.items():
        for name in sorted(getattr(owner, "__all__", None) or dir(owner)):
            if name.startswith("_") or prefix + name in _NAMES:
                continue
            member = getattr(owner, name)
            text = None if isinstance(member, types.ModuleType) else member.__doc__
            if text and ">>>" in text and text not in seen:
                seen.add(text)
                yield prefix + name, doctest.DocTestParser().get_examples(text)


class Draws:
    """NumPy's own seeded draws, so that both runs start from the same values."""

    def __init__(self, convert, source=None):
        self._convert, self._source = convert, source or np.random.RandomState(0)

    def default_rng(self, seed=0):
        return Draws(self._convert, np.random.default_rng(seed))

    def __getattr__(self, name):
        draw = getattr(self._source, name)

        def converted(*args, **kwargs):
            drawn = draw(*args, **kwargs)
            return self._convert(drawn) if isinstance(drawn, np.ndarray) else drawn

        return converted


def awaited(value):
    return value.result() if isinstance(value, aa.Task) else value


class Awaiting(ast.NodeTransformer):
    """Adds the `await` that a port needs for a task, such as that of `x.tolist()`."""

    def visit_Call(self, node):
        return ast.Call(ast.Name("_awaited", ast.Load()), [self.generic_visit(node)], [])


class Run:
    """The variables of one docstring, where `numpy` means `library`."""

    def __init__(self, library):
        self.module = types.ModuleType("numpy")
        self.module.__getattr__ = functools.partial(getattr, library)
        self.module.random = Draws(library.asarray)
        if library is np:  # Or they would give whatever was in memory.
            self.module.empty, self.module.empty_like = np.zeros, np.zeros_like
        self.shown = []
        own = {"__import__": self._import, "print": lambda *values, **_: self.shown.extend(values)}
        places = {}
        own |= {"id": lambda x: places.setdefault(id(x), len(places)), "_awaited": awaited}
        self.variables = {"np": self.module, "__builtins__": vars(builtins) | own}
        self.context = contextvars.copy_context()  # For `seterr` and the print options.

    def _import(self, name, globals=None, locals=None, fromlist=(), level=0):
        first, *rest = name.split(".")
        if first != "numpy":
            return __import__(name, globals, locals, fromlist, level)
        found = functools.reduce(getattr, rest, self.module)
        return found if fromlist else self.module

    def _evaluate(self, code):
        with aa.scope():  # It raises a failure that the statement does not wait for.
            return eval(code, self.variables)

    def step(self, source):
        """What the statement shows, and the variables after it."""
        self.shown = []
        tree = ast.fix_missing_locations(Awaiting().visit(ast.parse(source)))
        if len(tree.body) == 1 and isinstance(tree.body[0], ast.Expr):
            code = compile(ast.Expression(tree.body[0].value), "<example>", "eval")
        else:
            code = compile(tree, "<example>", "exec")
        value = self.context.run(self._evaluate, code)
        variables = {k: v for k, v in self.variables.items() if not k.startswith("__")}
        return {"the value": plain(value), "what is printed": plain(self.shown), **plain(variables)}


def plain(value):
    """With a snapshot of each array, which raises an Array's failure."""
    if isinstance(value, aa.Array | np.ndarray):
        return (
            np.array(value, subok=True)
            if value.size <= _MOST_ELEMENTS
            else [*value.shape, value.dtype]
        )
    if isinstance(value, list | tuple):
        return [*map(plain, value)]
    return {k: plain(v) for k, v in value.items()} if isinstance(value, dict) else value


def is_left_out(value):
    if isinstance(value, list):
        return any(map(is_left_out, value))
    dtype = value if isinstance(value, np.dtype) else getattr(value, "dtype", None)
    is_other = isinstance(dtype, np.dtype) and dtype.kind in "SUTMmV"
    if isinstance(value, np.ndarray) and dtype.kind == "O":
        is_other = any(isinstance(item, str) for item in value.flat)
    return is_other or isinstance(value, np.ma.MaskedArray)


def agree(got, expected):
    if isinstance(expected, list):
        is_alike = isinstance(got, list) and len(got) == len(expected)
        return is_alike and all(agree(*pair) for pair in zip(got, expected, strict=True))
    if isinstance(expected, np.ndarray | np.generic | int | float | complex):
        if not isinstance(got, np.ndarray | np.generic | int | float | complex):
            return False
        got, expected = np.asarray(got), np.asarray(expected)
        if (got.shape, got.dtype) != (expected.shape, expected.dtype):
            return False
        if expected.dtype.kind not in "fc":
            return np.array_equal(got, expected)
        tolerance = 64 * np.finfo(expected.dtype).eps
        scale = np.max(np.abs(expected), initial=0, where=np.isfinite(expected))
        return np.allclose(got, expected, tolerance, tolerance * scale, equal_nan=True)
    if isinstance(expected, str | bytes | np.dtype | slice | dict | set):
        return type(got) is type(expected) and got == expected
    if isinstance(expected, type):
        wanted = aa.Array if expected is np.ndarray else expected
        return isinstance(got, type) and got.__name__ == wanted.__name__
    return True  # None, a function, a module or the like. What it does shows in later statements.


def compare(name, examples):
    theirs, ours = Run(np), Run(aa)
    left_out, spoilt, verdicts = set(), set(), []
    for example in examples:
        source = example.source.replace("'/tmp/", "'").replace("range(500)", "range(1)")  # Timings.
        try:
            names = [n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Name)]
        except SyntaxError:
            continue
        stored = {n.id for n in names if not isinstance(n.ctx, ast.Load)}
        loaded = {n.id for n in names if isinstance(n.ctx, ast.Load)}
        is_out = _LEFT_OUT.search(source) or loaded & left_out or example.options.get(doctest.SKIP)
        expected = None
        if not is_out:
            try:
                expected = theirs.step(source)
            except Exception:
                is_out = example.exc_msg is None  # NumPy itself cannot run it here.
            else:
                is_out = any(is_left_out(expected.get(key)) for key in ("the value", *stored))
        if is_out:
            left_out |= stored
            continue
        left_out -= stored
        if loaded & spoilt:
            verdict, detail = "follows", source
        else:
            ignored = left_out | (spoilt - stored)
            verdict, detail = judge(ours, source, expected, ignored)
        if verdict == "agrees":
            spoilt -= stored
        elif expected is not None:
            ignored = left_out | {"the value", "what is printed"}
            with contextlib.suppress(Exception):
                spoilt |= stored | {*differing(ours.step("None"), expected, ignored)}
        if verdict != "agrees" or not source.startswith(("import ", "from ")):
            verdicts.append(Outcome(name, verdict, " ".join(detail.split())))
    for value in (*theirs.variables.values(), *ours.variables.values()):
        if isinstance(value, io.IOBase):  # Some examples leave a temporary file open.
            value.close()
    return verdicts


def differing(got, expected, ignored):
    return [k for k in sorted(expected.keys() - ignored) if not agree(got.get(k), expected[k])]


def judge(ours, source, expected, ignored):
    try:
        got = ours.step(source)
    except Exception as error:
        return ("agrees", "") if expected is None else ("raises", f"{source} # {error!r:.150}")
    if expected is None:
        return "differs", f"{source} # NumPy raises"
    for key in differing(got, expected, ignored):
        return "differs", f"{source} # {key} is {got.get(key)!r:.150}, not {expected[key]!r:.150}"
    return "agrees", ""


def outcomes():
    before = aa.configure(types="numpy", unknown_shapes="defer")
    try:
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
            mock.patch.object(tempfile, "mkstemp", lambda: (None, "example")),
            mock.patch.object(tempfile, "mkdtemp", lambda: "."),
            contextlib.chdir(folder),
            contextlib.redirect_stdout(io.StringIO()),
            contextlib.redirect_stderr(io.StringIO()),
            warnings.catch_warnings(action="ignore"),
        ):
            return [each for name, examples in docstrings() for each in compare(name, examples)]
    finally:
        aa.configure(**before)


def whole_docstrings(results):
    """How many have only statements that agree, and how many there are."""
    names = {each.name for each in results}
    return len(names - {each.name for each in results if each.verdict != "agrees"}), len(names)


if __name__ == "__main__":
    results = outcomes()
    for result in sorted(results, key=lambda result: result.verdict):
        if result.verdict in ("differs", "raises"):
            print(result.verdict, f"{result.name}:", result.detail)
    print(
        f"NumPy {np.__version__}, {len(results)} statements:", Counter(r.verdict for r in results)
    )
    print("{} of {} docstrings agree throughout".format(*whole_docstrings(results)))
