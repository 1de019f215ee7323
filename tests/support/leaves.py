"""Small arrays that take gradients."""

from pathlib import Path

import numpy as np

import aarray as aa


def leaf(values, **options):
    x = aa.asarray(values)
    x.attach_grad(**options)
    return x


def listed(x):
    return x.tolist().result()


MXNET = np.load(Path(__file__).parents[1] / "data" / "ops.npz")
