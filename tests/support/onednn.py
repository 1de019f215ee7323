"""Operands for oneDNN, and a comparison with NumPy."""

import numpy as np

import aarray as aa


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def stored(values):
    x = aa.asarray(values)
    x.wait_to_read().result()
    return x


def ready(*shape, seed=0):
    return stored(normal(*shape, seed=seed))


def norm(channels):
    """Arguments for `batch_norm`."""
    mean, root, weight, bias = normal(4, channels)
    return [stored(values) for values in (mean, root * root + 0.5, weight, bias)]


def assert_as_numpy(compute):
    """`compute` gives an array or a list of them. Returns oneDNN's values."""
    outcomes = []
    for enabled in (False, True):
        aa.configure(onednn=enabled)
        with np.errstate(all="ignore"):
            results = compute()
        results = results if isinstance(results, list) else [results]
        outcomes.append([result.numpy().result() for result in results])
    for expected, actual in zip(*outcomes, strict=True):
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-5 * scale, strict=True)
    return outcomes[1]
