"""Every call whose gradient is checked."""

import numpy as np

import aarray as aa
from tests.autograd.rule_cases import CALLS
from tests.nn.gradient_cases import CALLS as NETWORK_CALLS
from tests.ops.table import Data, collect, lookup
from tests.support import differences

DTYPES = {"f": np.dtype("float64"), "c": np.dtype("complex128")}

#: Cases of the operator table that cannot serve, and why.
UNFIT = {
    "nextafter": "it has no gradient",
    "astype": "its results are too coarse for differences",
    "from_dlpack": "what it takes is outside the tape",
    "random.normal": "it is not seeded",
    "random.uniform": "it is not seeded",
    "linalg.qr": "LAPACK's signs jump at a triangular matrix",
    "unique": "a step would part its ties",
    "linalg.eig": "phases are free",
    "linalg.eigh": "phases are free",
    "linalg.svd": "phases are free",
}


def replaced(value, function):
    """`value`, with `function` of each ndarray in it."""
    if type(value) in (list, tuple):
        return type(value)(replaced(each, function) for each in value)
    return function(value) if isinstance(value, np.ndarray) else value


def from_table(case, shape, kind):
    data = Data(shape, DTYPES[kind], np.random.default_rng(0))
    args, operands = case.args(data), []
    options = case.options(data) if callable(case.options) else case.options
    replaced(args, lambda x: x.dtype.kind in "fc" and operands.append(x))

    def function(*xs):
        given = iter(xs)
        arrays = replaced(args, lambda x: next(given) if x.dtype.kind in "fc" else aa.asarray(x))
        return (case.call or lookup(aa, case.name))(*arrays, **options)

    return function, operands


def from_call(call, kind):
    rng, model = np.random.default_rng(0), np.zeros((), DTYPES[kind])
    return call.function, [
        differences.like(np.broadcast_to(model, x), rng) if type(x) is tuple else x + model
        for x in call.operands
    ]


def kinds(case):
    return [kind for kind in DTYPES if kind in case.kinds and kind in case.only]


def is_fit(case):
    """Whether it takes a floating array."""
    return bool(kinds(case) and from_table(case, case.shapes[0], kinds(case)[0])[1])


CASES = [case for case in collect("CASES") if case.name not in UNFIT and is_fit(case)]

#: Each is a name, and a function with its operands for each dtype.
PROBLEMS = [
    *((case.name, [from_table(case, case.shapes[0], k) for k in kinds(case)]) for case in CASES),
    *((call.name, [from_call(call, kind) for kind in call.kinds]) for call in CALLS),
    *((call.name, [from_call(call, "f")]) for call in NETWORK_CALLS),
]


def on(prepare, function):
    """A leaf cannot be written to, so `function` gets something made from it."""
    return lambda *xs: function(*map(prepare, xs))
