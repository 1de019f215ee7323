"""What runs on a Dask worker."""

from __future__ import annotations

import pickle
from typing import Any

import numpy as np

import aarray_engine as engine
from aarray.core.holding import read_only


def run(pickled: Any, errstate: Any, *inputs: Any) -> tuple[Any, list[str]]:
    """The result, and the floating-point problems for the handler, which stays with the caller."""
    problems: dict[str, int] = {}
    modes: Any = {kind: "call" if mode == "log" else mode for kind, mode in errstate.items()}
    try:
        fn = pickle.loads(pickled)
        with np.errstate(call=problems.setdefault, **modes):
            result = fn(*map(read_only, inputs))  # Later calls share these inputs.
        return result, list(problems)
    except BaseException as error:
        if isinstance(error, Exception) and not isinstance(error, StopIteration):
            raise
        # Raised as they are, these would stop the worker, or the task that waits for it.
        raise engine.AarrayError(f"the function was interrupted by {error!r}") from error
