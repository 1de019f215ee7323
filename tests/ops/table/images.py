from importlib.util import find_spec

import numpy as np

import aarray as aa
from tests.ops.table import Case

if find_spec("PIL") is None:
    NOT_OPERATORS = ["image.decode"]
else:
    from tests.support.pictures import encode, noise

    PIXELS = noise(3, 4, 3)

    CASES = [
        Case(
            "image.decode",
            lambda d: [d((3, 3, 4))],
            only="iu",
            shapes=[()],
            dtype=lambda _: np.dtype(np.float32),
            call=lambda mean: aa.image.decode(encode(PIXELS), crop=(3, 4), mean=mean),
            reference=lambda mean: np.moveaxis(PIXELS, 2, 0) - mean,
        ),
    ]
