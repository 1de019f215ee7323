"""Generated kernels. The stand-in compiles their text for the host, so it is the text that runs."""

import itertools

import numpy as np
import pytest

import aarray as aa
from aarray.backends import programs
from aarray.core.devices import as_device
from aarray.core.operators import ELEMENTWISE, Program, Step
from tests.cuda.kernel_cases import REAL_DTYPES, signature, signatures
from tests.support.checks import widened
from tests.support.dtype_rules import kind

F4 = np.dtype("f4")
#: Their last operands are options, and not values to try in every pairing.
OPTIONS = {"isclose": (0.25, 1, 1), "nan_to_num": (7, 8, 9)}
#: The CPU's forms round at each step, or are fitted.
APPROXIMATE = {"gelu", "tanh gelu", "gelu's gradient"}


def awkward(dtype):
    if kind(dtype) == "b":
        return np.array([False, True])
    if kind(dtype) == "f":
        finite = [0.0, -0.0, 0.1, -0.3, 0.5, 1, -1, 1.5, 2.5, -2.5, 3, -7, 40, 1e4]
        return np.array([*finite, np.inf, -np.inf, np.nan]).astype(dtype)
    limits = np.iinfo(dtype)
    wanted = [0, 1, -1, 2, 3, -3, 7, -7, limits.bits - 1, limits.bits, 100, limits.min, limits.max]
    return np.array([x for x in wanted if x >= limits.min], dtype)


def operands_for(one, values):
    options = OPTIONS.get(one.op.name, ())
    columns = [*values[: len(one.operands) - len(options)]]
    columns += [np.full_like(values[0], option) for option in options]
    if one.op.name == "pow" and kind(one.result) == "i":
        columns[1] = np.maximum(columns[1], 0)
    if one.op.name == "copy" and kind(one.result) == "f" and kind(one.stored) in "iu":
        columns[0] = np.where((columns[0] >= 0) & (columns[0] < 99), columns[0], values[1] > 0)
    return [x.astype(dtype) for x, dtype in zip(columns, one.operands, strict=True)]


@pytest.mark.parametrize("dtype", REAL_DTYPES, ids=str)
def test_every_expression_agrees_with_the_cpu(gpu, dtype):
    backend = as_device(gpu, "test").backend
    from aarray.backends.cuda import codegen

    values = np.array([*itertools.product(awkward(dtype), repeat=3)], dtype).T
    steps, hosts, expected = [], [], []
    with np.errstate(all="ignore"):
        for one in filter(codegen.compiles, signatures(dtype)):
            inputs, out = operands_for(one, values), np.ones(values.shape[1], one.stored)
            at = len(hosts) + len(inputs)
            steps.append(Step(one, tuple(range(len(hosts), at)), at))
            hosts += [*inputs, out.copy()]
            one.on_host(*inputs, out)
            expected.append(out)
    slots = [*map(backend.xp.asarray, hosts)]
    backend.run_program(Program(values.shape[1:], steps, slots))
    for (one, _, at), wanted in zip(steps, expected, strict=True):
        actual, context = slots[at].get(), f"{one.op.name} into {one.stored}"
        if kind(one.stored) != "f":
            np.testing.assert_array_equal(actual, wanted, context)
            continue
        eps = aa.finfo(one.stored).eps
        flushed = np.finfo(F4).tiny * (one.result.itemsize <= 4)  # CuPy's kernels make these 0.
        atol = 2e-6 if one.op.name in APPROXIMATE else flushed
        bounds = (eps if one.stored.itemsize == 2 else 8 * eps), atol
        np.testing.assert_allclose(widened(actual), widened(wanted), *bounds, err_msg=context)


def test_only_these_operators_have_no_expression():
    missing = {op.name for op in ELEMENTWISE if not op.code.cuda and not op.folds}
    assert missing == {"nextafter", "round to decimals", "complex expm1", "complex tanh"}


def chains(sim):
    return sum(call.name == "aarray_chain" for call in sim.calls)


def test_a_chain_is_one_cached_kernel(sim):
    host = np.linspace(-1, 1, 12, dtype=F4).reshape(3, 4)
    a, b = (aa.asarray(x, device="cuda:0") for x in (host, host[0]))
    aa.wait_all().result()
    from aarray.backends.cuda import codegen

    built = []
    for scale in (0.5, 3.0):
        result = aa.tanh(a * b + 1) * scale + a * a - b
        expected = np.tanh(host * host[0] + 1) * scale + host * host - host[0]
        np.testing.assert_allclose(result.numpy().result(), expected, 1e-6)
        built.append(codegen._kernel.cache_info().misses)
    assert chains(sim) == 2
    assert built[0] == built[1]


def test_a_kernel_may_read_only_what_it_writes(gpu):
    x = aa.asarray([2.0, 3.0], device=gpu)
    x *= x
    assert x.tolist().result() == [4, 9]


def test_a_program_is_cut_at_folds_and_at_steps_with_no_expression(sim):
    backend, host = as_device("cuda:0", "test").backend, np.arange(6, dtype=F4).reshape(2, 3)
    steps = [
        Step(signature("square", [F4]), (0,), 1),
        Step(signature("mean", [F4]), (1,), 2),
        Step(signature("sqrt", [F4]), (2,), 3),
        Step(signature("divide", [F4, F4]), (0, 3), 4),
        Step(signature("add", [F4, F4]), (4, 1), 5),
        Step(signature("nextafter", [F4, F4]), (5, 5), 6),
    ]
    slots = [backend.xp.asarray(host), *[None] * 5, backend.empty(host.shape, F4)]
    backend.run_program(Program(host.shape, steps, slots, {2, 3}))
    expected = host / np.sqrt((host**2).mean(1, keepdims=True)) + host**2
    np.testing.assert_allclose(slots[-1].get(), expected, 1e-6)
    assert chains(sim) == 3


def test_a_run_stays_within_its_slots_and_frees_its_temporaries():
    add = signature("add", [F4, F4])
    steps = [Step(add, (at, at), at + 1) for at in range(6)]
    program = Program((2,), steps, ["first", *[None] * 5, "last"])
    runs = list(programs.runs(program, lambda _: True, lambda *_: "temporary", max_slots=3))
    assert [run.start for run in runs] == [0, 2, 4]
    assert runs[-1].program.slots == [None] * 4 + ["temporary", None, "last"]


def test_integers_to_a_negative_power_fail(gpu):
    x = aa.asarray([2, -1], device=gpu)
    with pytest.raises(ValueError, match="negative"):
        (x**x).numpy().result()
