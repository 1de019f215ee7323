"""A csr matrix times a dense one."""

import importlib.util
import warnings
from collections.abc import AsyncIterator, Callable
from typing import Any

import numpy as np
import scipy.sparse

import aarray as aa
from benchmarks.harness import Row, operands, race, speed

SHAPE, ENTRIES, WIDTH = (100_000, 50_000), 2_000_000, 64


def with_torch(matrix: Any, dense: np.ndarray) -> Callable[[], Any]:
    import torch

    torch.set_num_threads(aa.configure()["workers"])
    parts = map(torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data))
    with warnings.catch_warnings(action="ignore"):  # It calls its csr support a beta.
        left = torch.sparse_csr_tensor(*parts, size=SHAPE, check_invariants=True)
    right = torch.from_numpy(dense).clone()  # Its own memory is aligned.
    return lambda: (left @ right).numpy()


async def run() -> AsyncIterator[Row]:
    rng = np.random.default_rng(0)
    places = rng.choice(SHAPE[0] * SHAPE[1], ENTRIES, replace=False)
    rows, columns = (each.astype(np.int32) for each in np.divmod(places, SHAPE[1]))
    values = rng.standard_normal(ENTRIES, np.float32)
    matrix = scipy.sparse.csr_array((values, (rows, columns)), shape=SHAPE)
    (dense,), (w,) = operands(1, SHAPE[1], WIDTH)
    x = await aa.sparse.csr_array(matrix)
    contenders = {"aarray": lambda: x @ w, "SciPy": lambda: matrix @ dense}
    work = "csr @ dense, 100,000 \N{MULTIPLICATION SIGN} 50,000 with 2 million entries, 64 columns"
    if importlib.util.find_spec("torch"):
        contenders["PyTorch"] = with_torch(matrix, dense)
    async with aa.warm_up():
        await (x @ w)
    times = await race(contenders, matrix @ dense, 21)
    yield speed(work, times, "SciPy", 1.6)
    if "PyTorch" in times:
        yield speed(work, times, "PyTorch", None)
    before = aa.configure(jit=False)
    times = await race({name: contenders[name] for name in ("aarray", "SciPy")}, matrix @ dense, 21)
    aa.configure(**before)
    yield speed("The same, without Numba", times, "SciPy", None)
