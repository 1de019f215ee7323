import numpy as np

from tests.ops.table import Case
from tests.support.dtype_rules import always


def typed(d):
    return {"dtype": d.dtype}


def from_scalars(name, *args, **rest):
    return Case(name, lambda d: args, typed, shapes=[()], **rest)


def one_hot(indices, depth):
    return indices[..., None] == np.arange(depth)


def first_parameter(low, *_, dtype):
    return low


CASES = [
    Case("asarray", options={"copy": True}),
    Case("from_dlpack", reference=np.asarray),
    Case("zeros", lambda d: [d.shape], typed),
    Case("ones", lambda d: [d.shape], typed),
    Case("empty", lambda d: [d.shape], typed, reference=np.zeros),
    Case("full", lambda d: [d.shape, d(d.shape[1:])]),
    Case("zeros_like"),
    Case("ones_like"),
    Case("empty_like", reference=np.zeros_like),
    Case("full_like", lambda d: [d(), 3]),
    from_scalars("arange", 100, 3, -7, only="iufc", reference=lambda *a, dtype: np.arange(*a)),
    from_scalars("linspace", 1, 9, 17),
    from_scalars("eye", 4, 6, 1),
    from_scalars("eye", 6, 3, -2),
    Case(
        "one_hot",
        lambda d: [d(low=0), 5],
        kinds="iu",
        reference=one_hot,
        dtype=always("float32"),
    ),
    # With no spread, a draw is its parameter.
    Case("random.normal", lambda d: [d(), 0], typed, kinds="f", reference=first_parameter),
    Case("random.uniform", lambda d: [d()] * 2, typed, kinds="f", reference=first_parameter),
]
