"""Short runs of each optimiser, and what their published formulas give in NumPy."""

import numpy as np

import aarray as aa
from tests.support.checks import values

SETTINGS = [
    ("SGD", {}),
    ("SGD", {"weight_decay": 0.3, "maximize": True}),
    ("SGD", {"momentum": 0.9, "dampening": 0.4}),
    ("SGD", {"momentum": 0.8, "nesterov": True, "weight_decay": 0.1, "maximize": True}),
    ("AdamW", {}),
    ("AdamW", {"betas": (0.0, 0.5), "eps": 0.1, "weight_decay": 0}),
    ("AdamW", {"betas": (0.7, 0.4), "weight_decay": 0.2, "amsgrad": True, "maximize": True}),
]
SHAPES = [(5, 3), (4,), (), (0, 2)]
RATES = [0.1, 0.1, 0.05, 0.2, 0.01]


def problem(dtype="float64"):
    """Parameters, and each step's gradients. The second has none at the first and fourth."""
    rng = np.random.default_rng(0)

    def draw(shape):
        real, imag = rng.normal(size=(2, *shape))
        return np.array(real + 1j * imag if np.dtype(dtype).kind == "c" else real, dtype)

    steps = [[*map(draw, SHAPES)] for _ in RATES]
    steps[0][1] = steps[3][1] = None
    return [*map(draw, SHAPES)], steps


def trained(name, options, start, steps, device="cpu", wrap=lambda step: step):
    params = [aa.asarray(x, device=device) for x in start]
    optimiser = getattr(aa.optim, name)(params, **options)

    @wrap
    def step(grads):
        optimiser.step(grads)

    for rate, grads in zip(RATES, steps, strict=True):
        optimiser.lr = rate
        step(grads)
    return [*map(values, params)]


def sgd(w, history, momentum=0, dampening=0, weight_decay=0, nesterov=False, maximize=False):
    for t, (rate, given) in enumerate(history):
        g = (-given if maximize else given) + weight_decay * w
        if momentum:
            b = g if t == 0 else momentum * b + (1 - dampening) * g  # noqa: F821
            g = g + momentum * b if nesterov else b
        w = w - rate * g
    return w


def adamw(w, history, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.01, **flags):
    m = v = greatest = 0
    for t, (rate, g) in enumerate(history, 1):
        m = betas[0] * m + (1 - betas[0]) * (-g if flags.get("maximize") else g)
        v = betas[1] * v + (1 - betas[1]) * g**2
        greatest = np.maximum(greatest, v) if flags.get("amsgrad") else v
        m_hat, v_hat = m / (1 - betas[0] ** t), greatest / (1 - betas[1] ** t)
        w = w - rate * weight_decay * w - rate * m_hat / (np.sqrt(v_hat) + eps)
    return w


def by_formula(name, options, start, steps):
    def one(w, grads, part):
        history = [
            (r, part(g).astype(float)) for r, g in zip(RATES, grads, strict=True) if g is not None
        ]
        return {"SGD": sgd, "AdamW": adamw}[name](part(w).astype(float), history, **options)

    return [
        one(w, grads, np.real) + 1j * one(w, grads, np.imag)
        if w.dtype.kind == "c"
        else one(w, grads, np.asarray)
        for w, *grads in zip(start, *steps, strict=True)
    ]


def assert_close(found, expected, dtype):
    """Within the rounding of `dtype`, once for a 16-bit one."""
    bound = {2: 1, 4: 20}.get(np.dtype(dtype).itemsize, 50) * float(aa.finfo(dtype).eps)
    for actual, wanted in zip(found, expected, strict=True):
        assert actual.dtype == dtype
        np.testing.assert_allclose(actual.astype(complex), wanted, bound, bound / 4)


def row_problem(dtype="float64"):
    """A table, and gradients that hold some of its rows: as rows, and as their dense values."""
    rng = np.random.default_rng(1)
    rows = [np.array(each, np.int64) for each in ([0, 2], [2], [], [0, 1, 2], [1])]
    dense = np.zeros((len(rows), 4, 3), dtype)
    for g, each in zip(dense, rows, strict=True):
        g[each] = rng.normal(size=(len(each), 3))
    return rng.normal(size=(4, 3)).astype(dtype), rows, dense


def row_gradients(rows, dense, device="cpu"):
    return [
        [aa.sparse.row_sparse_array((g[each], each), g.shape, device=device)]
        for g, each in zip(dense, rows, strict=True)
    ]
