"""Checks against the real CuPy wheel and NVRTC, which need no driver. Run `make test-cupy`."""

import gc
import inspect
import pkgutil
import re

import pytest

from tests.cuda import nvrtc, standin
from tests.cuda.kernel_cases import REAL_DTYPES, signatures

pytestmark = pytest.mark.cupy


@pytest.fixture(autouse=True)
def cupy():
    return pytest.importorskip("cupy")


def real(path):
    return pkgutil.resolve_name(path)


def parameters(function):
    """Cython's functions give their signatures only in their docstrings. None if not even there."""
    try:
        listed = inspect.signature(function).parameters.values()
        return [("*" if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) else p.name) for p in listed]
    except (TypeError, ValueError):
        found = re.match(r"[\w.]+\((.*?)\)(?: ->.*)?$", (function.__doc__ or "").split("\n")[0])
        names = found and [x.split("=")[0].split()[-1] for x in found[1].split(",") if x.strip()]
        return names and ["*" if x.startswith("*") else x for x in names if x != "*"]


def offered():
    for path, member in standin.MEMBERS.items():
        yield path, member, real(path)
        if inspect.isclass(member) and inspect.isclass(real(path)) and member is not real(path):
            for name, method in vars(member).items():
                if path.endswith("csr_array") and name in ("data", "indices", "indptr"):
                    continue  # CuPy sets these on the instance.
                if not name.startswith("_") or (name.endswith("__") and callable(method)):
                    yield f"{path}.{name}", method, getattr(real(path), name)


def test_the_stand_in_has_no_name_or_parameter_that_cupy_lacks():
    problems, compared = [], 0
    for path, ours, theirs in offered():
        if not (inspect.isfunction(ours) or inspect.isclass(ours)) or ours is theirs:
            continue
        if path.endswith("__") and "dlpack" not in path:
            continue
        mine, wanted = ([x for x in parameters(f) or () if x != "self"] for f in (ours, theirs))
        if wanted and "*" not in wanted and "*" not in mine:
            compared += 1
            if mine != [x for x in wanted if x in mine]:
                problems.append(f"{path}: {mine}, but CuPy has {wanted}")
    assert not problems
    assert compared > 100


def test_positional_arguments_mean_the_same():
    """A listed function may leave out CuPy's last parameters, but none in the middle."""
    for path, ours, theirs in offered():
        if hasattr(ours, "__signature__") and "*" not in (wanted := parameters(theirs)):
            mine = parameters(ours)
            assert mine == wanted[: len(mine)], path


def test_the_collector_can_find_the_handles_that_a_fork_must_keep(cupy):
    handles = cupy.cuda.device.Handle(0, None), cupy.fft._cache.PlanCache(dev=0)
    assert all(map(gc.is_tracked, handles))


def compiled(cupy, text):
    """As `ElementwiseKernel` wraps and compiles a source, which it cannot without a driver."""
    from cupy._core import _scalar, core

    from aarray.backends.cuda import codegen

    kernel = cupy.ElementwiseKernel(*text[:3], preamble=text.preamble, options=codegen.OPTIONS)
    arrays = (*kernel.in_params, *kernel.out_params)
    declared = (f"CArray<{_scalar.get_typename(p.dtype)}, 1, true, true> _{p.name}" for p in arrays)
    bound = (f"{'const' * p.is_const} {p.ctype} &{p.name} = _{p.name}[i];" for p in arrays)
    source = "".join(f"#include <{header}>\n" for header in core._cupy_header_list)
    source += f"""{text.preamble}
        extern "C" __global__ void chain({", ".join(declared)}, long long size) {{
            CUPY_FOR(i, size) {{ {" ".join(bound)} {text.operation}; }}
        }}"""
    return nvrtc.cubin(source, codegen.OPTIONS)


@pytest.mark.parametrize("dtype", REAL_DTYPES, ids=str)
def test_every_generated_kernel_compiles(cupy, dtype):
    from aarray.backends.cuda import codegen

    steps, start = [], 0
    for one in filter(codegen.compiles, signatures(dtype)):
        output = start + len(one.operands)
        steps.append((one, tuple(range(start, output)), output))
        start = output + 1
    assert compiled(cupy, codegen.source(tuple(steps), tuple(at for _, _, at in steps)))


@pytest.mark.parametrize("bits", ["int32", "int64"])
def test_the_kernel_for_argmax_compiles(cupy, bits):
    from aarray.backends.cuda import codegen, namespace

    assert compiled(cupy, codegen.Source(*namespace.ranking_source(bits), ""))
