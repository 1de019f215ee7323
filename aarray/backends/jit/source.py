"""The Python source of a program's loop, for Numba. It depends on structure and dtypes alone.

A loop works row by row, in as few passes over each row as its folds allow. It finds its sizes,
addresses and strides in a table of integers, and claims its rows there, so that one call on each
worker shares the work with no need for the GIL.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from aarray.core import dtypes
from aarray.core.dtypes import DType
from aarray.core.expressions import expression
from aarray.core.operators import Signature
from aarray.ops.elementwise.arithmetic import ADD

# How a slot varies along a row. An unstored one that is wide lives in scratch between passes.
WIDE, NARROW, SCALAR, UNSTORED_WIDE, UNSTORED_NARROW = "wnsWN"

#: The table starts with these. Then each slot has its address, and its strides over the rows.
HEADER = ("claimed", "rows", "grain", "claims", "middle", "inner", "columns", "last_columns")
OUTER_AXES = 3
_COSTLY_PASS = 8  # In float32 additions for each element.


class Structure(NamedTuple):
    """What identifies a loop."""

    steps: tuple[tuple[Signature, tuple[int, ...], int], ...]
    kinds: str  # One letter for each slot.


def can_compile(signature: Signature) -> bool:
    types = (*signature.operands, *signature.computes, signature.result, signature.stored)
    if not all(dtype.kind in "biu" or dtype.char in "fd" for dtype in types):
        return False
    if signature.result.kind == "f" and signature.stored == dtypes.UINT64:
        return False
    return signature.op.folds or expression(signature.op.code.numba, signature.computes) is not None


def _name(dtype: DType) -> str:
    return "np.uint8" if dtype.kind == "b" else f"np.{dtype.name}"


def _cast(value: str, source: DType | None, target: DType) -> str:
    """`source` is None for the result of an expression, which Numba may have widened."""
    if source is not None and source == target:
        return value
    if target.kind == "b":
        return f"(({value}) != 0)"
    if source is not None and source.kind == "f" and target.kind != "f":
        # Out of range, LLVM's result is undefined. This is NumPy's on x86.
        bits = 32 if target.itemsize < 4 or target.name == "int32" else 64
        limit = 2 ** (bits - 1)
        value = f"select(abs({value}) < {limit}.0, np.int{bits}({value}), {-limit + 1} - 1)"
    return f"{_name(target)}({value})"


def _passes(structure: Structure) -> Iterator[tuple[bool, list[int]]]:
    """Runs of steps, and whether each is a loop over the row."""
    run: list[int] = []
    folded: set[int] = set()
    for position, (signature, inputs, output) in enumerate(structure.steps):
        is_wide = signature.op.folds or structure.kinds[output].lower() == WIDE
        # A float32 sum adds in float64, which would halve the lanes of a costly pass.
        widens = signature.op.folds and signature.op.kernel in ("add", "mean")
        widens &= signature.result == dtypes.FLOAT32
        is_costly = sum(structure.steps[at][0].cost for at in run) >= _COSTLY_PASS
        if run and (not is_wide or folded.intersection(inputs) or (widens and is_costly)):
            yield True, run
            run, folded = [], set()
        if not is_wide:
            yield False, [position]
            continue
        run.append(position)
        if signature.op.folds:
            folded.add(output)
    if run:
        yield True, run


class Loop:
    """`text` defines `loop(table, scratch)`, which returns whether rows may be left."""

    def __init__(self, structure: Structure) -> None:
        self._steps, self._kinds = structure
        self._dtypes: dict[int, DType] = {}
        for signature, inputs, output in self._steps:
            self._dtypes.update(zip(inputs, signature.operands, strict=True))
            self._dtypes[output] = signature.stored
        self._spilled: dict[int, None] = {}
        body = [line for is_wide, run in _passes(structure) for line in self._pass(is_wide, run)]
        #: For each column, in bytes.
        self.scratch = 8 * len(self._spilled)
        self.text = "\n".join([*self._start(), *(" " * 12 + line for line in body), "    return 1"])

    def _start(self) -> Iterator[str]:
        yield "def loop(table, scratch):"
        yield "    use_widest_vectors()"
        for position, name in enumerate(HEADER[1:], 1):
            yield f"    {name} = table[{position}]"
        for count, at in enumerate(self._spilled):
            address = f"scratch + {8 * count} * columns"
            yield f"    p{at} = pointer({address}, {_name(self._dtypes[at])})"
        each_row = []
        for at, kind in enumerate(self._kinds):
            if kind.isupper() or at not in self._dtypes:
                continue
            first = len(HEADER) + at * (1 + OUTER_AXES)
            steps = (f" + i{axis} * table[{first + 1 + axis}]" for axis in range(OUTER_AXES))
            address = f"table[{first}]" + ("" if kind == SCALAR else "".join(steps))
            lines = [f"p{at} = pointer({address}, {_name(self._dtypes[at])})"]
            lines += [] if kind == WIDE else [self._load(at, "0")]
            if kind == SCALAR:
                yield from ("    " + line for line in lines)
            else:
                each_row += lines
        yield "    for _ in range(claims):"
        yield "        first = fetch_and_add(table, grain)"
        yield "        if first >= rows:"
        yield "            return 0"
        yield "        outer, i2 = divmod(first, inner)"
        yield "        i0, i1 = divmod(outer, middle)"
        yield "        i2 -= 1"
        yield "        for _ in range(min(grain, rows - first)):"
        for line in (
            "i2 += 1",
            "if i2 == inner:",
            "    i1, i2 = i1 + 1, 0",
            "    if i1 == middle:",
            "        i0, i1 = i0 + 1, 0",
            "n = last_columns if i2 == inner - 1 else columns",
            *each_row,
        ):
            yield " " * 12 + line

    def _load(self, at: int, index: str) -> str:
        return f"v{at} = p{at}[{index}]" + (" != 0" if self._dtypes[at].kind == "b" else "")

    def _pass(self, is_wide: bool, run: list[int]) -> list[str]:
        before, inside, after = [], [], []
        known: set[int] = set()
        written: dict[int, None] = {}
        for signature, inputs, output in map(self._steps.__getitem__, run):
            for at in (*inputs, output) if signature.accumulates else inputs:
                if self._kinds[at].lower() == WIDE and at not in known:
                    inside.append(self._load(at, "j"))
                    known.add(at)
            if signature.op.folds:
                start, step, end = _fold(signature, f"v{inputs[0]}", f"total{output}")
                before.append(f"total{output} = {start}")
                inside.append(f"total{output} = {step}")
                after.append(f"v{output} = {end}")
            else:
                inside += _step(signature, [f"v{at}" for at in inputs], f"v{output}")
                known.add(output)
            written[output] = None
        later = {at for _, inputs, output in self._steps[run[-1] + 1 :] for at in (*inputs, output)}
        for at in written:
            if self._kinds[at] == UNSTORED_WIDE and at in later:
                self._spilled[at] = None
            if self._kinds[at] == WIDE or (at in self._spilled and at in later):
                inside.append(f"p{at}[j] = v{at}")
            elif self._kinds[at] == NARROW:
                after.append(f"p{at}[0] = v{at}")
        if is_wide:
            inside = ["for j in range(n):", *("    " + line for line in inside)]
        return before + inside + after


def _step(signature: Signature, operands: list[str], output: str) -> list[str]:
    template = expression(signature.op.code.numba, signature.computes)
    assert template is not None
    typed = map(_cast, operands, signature.operands, signature.computes)
    value, dtype = _cast(template.format(*typed), None, signature.result), signature.result
    if signature.accumulates:
        total = dtypes.promote(signature.op.name, (dtype, signature.stored))
        terms = _cast(output, signature.stored, total), _cast(value, dtype, total)
        addition = expression(ADD.code.numba, [total])
        assert addition is not None
        value, dtype = _cast(addition.format(*terms), None, total), total
    return [f"{output} = {_cast(value, dtype, signature.stored)}"]


def _fold(signature: Signature, x: str, total: str) -> tuple[str, str, str]:
    """A total's first value, its next one, and the result."""
    real, how = _name(signature.result), signature.op.kernel
    if how in ("add", "mean"):
        # A loop that LLVM does not vectorise adds term by term, which float32 is too coarse for.
        result = f"{real}({total})" if how == "add" else f"{real}({total} / n)"
        return "0.0", f"add_in_any_order({total}, np.float64({x}))", result
    sign = "" if how == "maximum" else "-"
    return f"rank({real}(-np.inf))", f"max({total}, rank({sign}{x}))", f"{sign}unrank({total})"
