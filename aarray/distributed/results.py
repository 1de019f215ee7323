"""Turns what the workers returned into one value. This runs on a local worker."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

import aarray_engine as engine
from aarray.core import fperrors, host
from aarray.distributed.inputs import Rows
from aarray.distributed.link import Call


class Collect:
    """A function for `apply`, which checks the shape and dtype and makes the array."""

    def __init__(self, call: Call, label: str) -> None:
        self.__name__ = label
        self._name, self._results = call.name, call.results  # Not the call, which has the inputs.
        self._problems = call.problems

    def __call__(self, _arrival: object) -> Any:
        for problem in sorted(self._problems):
            fperrors.report(problem, self._name, engine.submitted_at())
        return self._results[None] if None in self._results else _joined(self._name, self._results)


def _joined(name: str, results: dict[Rows, Any]) -> Any:
    blocks: list[np.ndarray[Any, Any]] = []
    for rows, returned in results.items():
        assert rows is not None
        if returned is None:
            raise TypeError(f"{name}: the function returned None, not an array")
        block, _ = host.to_numpy(name, returned)
        if block.shape[:1] != (rows[1] - rows[0],):
            raise ValueError(
                f"{name}: the function returned shape {block.shape} for {rows[1] - rows[0]} rows"
            )
        if blocks and block.shape[1:] != blocks[0].shape[1:]:
            raise ValueError(
                f"{name}: blocks of shapes {blocks[0].shape} and {block.shape} cannot be joined"
            )
        blocks.append(block)
    if all(isinstance(returned, list | tuple) for returned in results.values()):
        return list(itertools.chain.from_iterable(results.values()))  # Python's numbers stay weak.
    if len(dtypes := {str(block.dtype) for block in blocks}) > 1:
        raise TypeError(f"{name}: the blocks have different dtypes, {', '.join(sorted(dtypes))}")
    return np.concatenate(blocks)
