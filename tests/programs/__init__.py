"""Random array programs, each with the outcome that running it call by call in NumPy gives.

`Builder` writes a program as Python source and runs the model as it goes. To cover a new feature,
add a method under `@statement` to one of its bases. Values are integers, small whole floats, or
floats that meet only elementwise operations, so comparisons are exact, except for a `Close`.

`HotBuilder` writes programs on large arrays, for `run_hot` under `as_users_run`. Those use the
public API alone, so they hold whatever the scheduler and the compiler look like inside.
"""

import asyncio
import contextlib
import textwrap
import warnings
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

import aarray as aa
from tests.programs import calls
from tests.programs.arithmetic import Arithmetic
from tests.programs.calls import cancel
from tests.programs.compiling import Compiling
from tests.programs.computing import Basics, Indexing
from tests.programs.gradients import Gradients
from tests.programs.model import Close
from tests.programs.storing import Devices, Layouts, Sparse
from tests.programs.waiting import Failures, Holds, Sharing, Waits

__all__ = [
    "Builder",
    "HotBuilder",
    "Program",
    "as_users_run",
    "cancel",
    "check",
    "programs",
    "run",
    "run_hot",
]

#: A program uses only some of these, so that those few meet each other often.
FEATURES = (Layouts, Failures, Holds, Waits, Sparse, Gradients, Indexing, Devices, Sharing)
FEATURES += (Compiling,)
LARGEST_FLOAT = 1e70  # No statement can make an infinity of this.


@dataclass(repr=False)
class Program:
    source: str
    expected: list  # For each `see` in the source: a value, or FAILED.
    tally: int  # What it adds to the shared arrays.

    def __repr__(self):
        return "\n" + self.source


class Builder(Basics, *FEATURES):
    always, sometimes = (Basics,), FEATURES

    def build(self, length):
        kinds = [*self.always, *(kind for kind in self.sometimes if self.pick([True, False]))]
        names = dict.fromkeys(name for kind in kinds for name in vars(kind))
        methods = [getattr(type(self), name) for name in names]
        statements = [method for method in methods for _ in range(getattr(method, "weight", 0))]
        with np.errstate(all="ignore"):
            self.create_sparse() if Sparse in kinds and self.choose(2) else self.create()
            for _ in range(length):
                self.pick(statements)(self)
                if Sparse in kinds and self.may_overflow():
                    break  # A missing entry times infinity is 0, unlike in NumPy.
        for term in self.live:
            self.see(term)
        body = textwrap.indent("\n".join(self.lines), "    ")
        return Program(f"async def main(see, shared, HOME):\n{body}\n", self.expected, self.tally)

    def may_overflow(self):
        floats = (term.value for term in self.live if term.value.dtype.kind == "f")
        return any(abs(values).max() > LARGEST_FLOAT for values in floats)


class HotBuilder(Arithmetic, Builder):
    always = (Basics, Arithmetic)
    sometimes = (Layouts, Failures, Holds, Waits, Indexing, Devices, Sharing)


class CompilingBuilder(Builder):
    always = (Basics, Compiling)


class HotCompilingBuilder(HotBuilder):
    always = (*HotBuilder.always, Compiling)


@st.composite
def programs(draw, max_length=40):
    builder = Builder(lambda n: draw(st.integers(0, n - 1)), ["cpu"])
    return builder.build(draw(st.integers(5, max_length)))


async def run(program, shared, label="", errors="ignore"):
    """Run `program` on the default device, and compare it with the model."""
    names, seen = dict(vars(calls)), []
    exec(program.source, names)
    with np.errstate(all=errors):
        await names.pop("main")(seen.append, shared, aa.empty(0).device)
    seen = [await calls.outcome(item) if isinstance(item, aa.Task) else item for item in seen]
    await calls.outcome(aa.wait_all())
    for position, (got, expected) in enumerate(zip(seen, program.expected, strict=True)):
        assert _is_same(got, expected), (
            f"{label}: see number {position} gave\n{got!r}\nand not\n{expected!r}"
        )


async def run_hot(program, shared, label=""):
    """Run `program` twice: while its chains compile, and then by their loops."""
    with calls.intended_failures():
        async with aa.warm_up():
            await run(program, shared, f"{label}, warming up", errors=None)
    async with aa.warm_up():  # One that raises does not wait for its loops.
        pass
    await run(program, shared, f"{label}, hot", errors=None)


@contextlib.contextmanager
def as_users_run():
    """With Numba and oneDNN, and warnings that are not errors, or chains would run by tiles."""
    before = aa.configure(jit=True, onednn=True)
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.resetwarnings()
            warnings.simplefilter("ignore", DeprecationWarning)
            yield
    finally:
        aa.configure(**before)
    stray = [str(each) for each in caught if " encountered in " not in str(each.message)]
    assert not stray, stray


def _is_same(got, expected):
    if isinstance(got, np.ndarray) and isinstance(expected, Close):
        same_form = (got.dtype, got.shape) == (expected.value.dtype, expected.value.shape)
        return same_form and np.allclose(got, expected.value, expected.tolerance, 0)
    if isinstance(got, np.ndarray) and isinstance(expected, np.ndarray):
        return got.dtype == expected.dtype and np.array_equal(got, expected, equal_nan=True)
    return got is expected


def check(program, label=""):
    """Run `program` alone, under the present settings."""
    shared = calls.Shared()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", aa.StorageFallbackWarning)
        asyncio.run(run(program, shared, label))
    shared.check(program.tally)
