"""The public names and signatures are those in public_names.txt. Run this module to rewrite it."""

import builtins
import contextlib
import dataclasses
import inspect
import io
import os
import re
import sys
import tomllib
from pathlib import Path
from unittest import mock

import pytest

import aarray as aa
import pytest_aarray
from aarray import cli
from aarray.ops import inspection
from aarray.ops.search import sets
from aarray.serve.weights import Snapshot
from aarray.watching.monitoring import Finished
from tests.support.public import INTERNAL, WITHOUT_PUBLIC_PARAMETERS, is_ours

SNAPSHOT = Path(__file__).with_name("public_names.txt")
HEADER = """\
# Everything that is public. No name here may be removed, and a signature may change only so that
# every call that worked still does.
#
# To add a name, list it in its module's `__all__`, give it a docstring, and run
#     python -m tests.test_public_names

"""
#: Users get these from calls, and do not import them, so only their members are public.
RESULTS = {
    "__array_namespace_info__()": inspection.NamespaceInfo,
    "finfo()": inspection.FloatInfo,
    "linalg.eig()": aa.linalg.EigResult,
    "linalg.qr()": aa.linalg.QRResult,
    "linalg.slogdet()": aa.linalg.SlogdetResult,
    "linalg.svd()": aa.linalg.SVDResult,
    "monitor(callback).argument": Finished,
    "serve.Weights.snapshot()": Snapshot,
    "unique_all()": sets.UniqueAll,
    "unique_counts()": sets.UniqueCounts,
    "unique_inverse()": sets.UniqueInverse,
}
SECOND_NAMES = {"aarray.ndarray", "aarray.engine.Task"}
PLUMBING = {"__init__", "__init_subclass__", "__new__", "__post_init__", "__repr__", "__annotate__"}
DEVELOPERS_EXTRAS = {"bench", "bench-decoding", "demo", "docs", "lint", "test"}


def signature(function, skip=0):
    """Without annotations, which may be sharpened."""
    parameters = list(inspect.signature(function).parameters.values())[skip:]
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def members(path, cls):
    for owner in filter(is_ours, cls.__mro__):
        for name, member in vars(owner).items():
            is_special = name.endswith("__") and name not in PLUMBING
            if (name.startswith("_") and not is_special) or f"{cls.__name__}.{name}" in INTERNAL:
                continue
            if isinstance(member, property):
                yield f"{path}.{name}" + (" = ..." if member.fset else "")
            elif inspect.isfunction(member) and is_ours(member):
                yield f"{path}.{name}{signature(member, skip=1)}"


def definitions(path, thing):
    if inspect.ismodule(thing):
        for name in thing.__all__:
            yield from definitions(f"{path}.{name}", getattr(thing, name))
    elif not is_ours(thing) or not callable(thing):
        yield path
    elif not inspect.isclass(thing):
        yield path + signature(thing)
    elif issubclass(thing, Exception):
        yield f"{path} < {', '.join(base.__name__ for base in thing.__bases__)}"
    else:
        yield path if thing in WITHOUT_PUBLIC_PARAMETERS else path + signature(thing)
        if path not in SECOND_NAMES:
            yield from members(path, thing)


def results():
    for call, cls in RESULTS.items():
        path = f"aarray.{call}"
        if issubclass(cls, tuple):
            yield from (f"{path}.{field} = [{at}]" for at, field in enumerate(cls._fields))
        elif dataclasses.is_dataclass(cls):
            yield from (f"{path}.{field.name}" for field in dataclasses.fields(cls))
        else:
            yield from members(path, cls)


def help_text(*command):
    plain = mock.patch.dict(os.environ, {"PYTHON_COLORS": "0", "COLUMNS": "500"})
    with plain, contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        cli.main([*command, "--help"])
    return text.getvalue()


def commands():
    for command in re.findall(r"^ {4}(\w+)", help_text(), re.MULTILINE):
        yield help_text(command).splitlines()[0].replace("usage: aarray", "command:")


def plugin():
    parser = mock.Mock()
    pytest_aarray.pytest_addoption(parser)
    yield from (f"pytest: {call.args[0]}" for call in parser.getgroup().addoption.call_args_list)
    yield from (f"fixture: {name}" for name in vars(pytest_aarray) if name.startswith("aarray_"))


def extras():
    project = tomllib.loads((SNAPSHOT.parent.parent / "pyproject.toml").read_text("utf-8"))
    return project["project"]["optional-dependencies"].keys() - DEVELOPERS_EXTRAS


def current():
    lines = {*definitions("aarray", aa), *results(), *commands(), *plugin()}
    for name in ("bfloat16", "compile", "__version__", "__array_api_version__"):  # Not in __all__
        lines.update(definitions(f"aarray.{name}", getattr(aa, name)))
    lines.update(f"setting: {name}" for name in aa.configure())
    lines.update(f"statistic: {name}" for name in aa.stats())
    lines.update(f"extra: {name}" for name in extras())
    return lines


def recorded(snapshot=SNAPSHOT):
    return set(re.findall(r"^[^#\n].*", snapshot.read_text("utf-8"), re.MULTILINE))


def name_of(line):
    return re.sub(r"\([^()]*(\([^()]*\)[^()]*)*\)$| [<=\[].*", "", line)


def rewrite(snapshot=SNAPSHOT):
    lines = current()
    before = recorded(snapshot) if snapshot.exists() else ()
    if gone := sorted({*map(name_of, before)} - {*map(name_of, lines)}):
        sys.exit(f"A public name stays for good. Put these back: {', '.join(gone)}")
    snapshot.write_text(HEADER + "".join(f"{line}\n" for line in sorted(lines)), "utf-8")


def test_nothing_public_has_gone_or_changed():
    assert sorted(recorded() - current()) == [], HEADER


def test_everything_public_is_recorded():
    assert sorted(current() - recorded()) == [], HEADER


def test_rewriting_adds_but_never_removes(tmp_path):
    snapshot = tmp_path / "names.txt"
    snapshot.write_text("aarray.fft.fft2(x, /, axes=(-2, -1))\n")
    rewrite(snapshot)
    assert recorded(snapshot) == current()
    snapshot.write_text("aarray.retired(x, /)\n")
    with pytest.raises(SystemExit, match=r"back: aarray\.retired$"):
        rewrite(snapshot)
    assert recorded(snapshot) == {"aarray.retired(x, /)"}


if __name__ == "__main__":
    rewrite()


def test_a_star_import_hides_no_more_of_pythons_names():
    hidden = " ".join(sorted(set(aa.__all__) & set(dir(builtins))))
    assert hidden == "abs all any bool max min pow round sum"
