"""Products of a few rows with a large weight, which the memory's speed bounds."""

import operator
from collections.abc import AsyncIterator, Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

import aarray as aa
from benchmarks.harness import Row, listed, operands, race, speed

TIMES = "\N{MULTIPLICATION SIGN}"


async def warm_race(contenders: Mapping[str, Callable[[], Any]], expected: Any, tolerance: float):
    async with aa.warm_up():
        kept = [compute() for compute in contenders.values()]
    del kept
    return await race(contenders, expected, rounds=4, tolerance=tolerance, repeats=15)


async def run() -> AsyncIterator[Row]:
    ((values,), (table,)), ((query,), (x,)) = operands(1, 200_000, 384), operands(1, 384)
    narrow = {
        "bfloat16": (partial(operator.matmul, table.astype(aa.bfloat16), x), 1.3),
        "float16": (partial(operator.matmul, table.astype(aa.float16), x), 1.3),
        "int8": (partial(aa.nn.linear, x, aa.nn.quantize(table)), 2),
    }
    for name, (ours, target) in narrow.items():
        contenders = {"aarray": ours, "NumPy in float32": partial(np.matmul, values, query)}
        times = await warm_race(contenders, values @ query, 0.02)
        yield speed(
            f"200,000 {TIMES} 384 in {name}, times a vector", times, "NumPy in float32", target
        )

    ((values,), (weight,)), ((rows,), (x,)) = operands(1, 16384, 2048), operands(1, 8, 2048)
    for dtype in (aa.float32, aa.bfloat16):
        w = weight.astype(dtype)
        contenders = {
            "linear": partial(aa.nn.linear, x, w),
            "x @ w.T": partial(operator.matmul, x, w.T),
            "x @ w": partial(operator.matmul, x, aa.ascontiguousarray(w.T)),
        }
        times = await warm_race(contenders, rows @ values.T, 0.02)
        for name in ("x @ w.T", "x @ w"):
            work = f"`{name}`, 8 rows by 16,384 {TIMES} 2,048 in {np.dtype(dtype).name}"
            yield Row(work, "time ÷ `nn.linear`'s", times[name] / times["linear"], listed(times))
