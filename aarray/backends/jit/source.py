"""The Python source of a program's loop, for Numba. It depends on structure and dtypes alone.

A loop works row by row, in as few passes over each row as its folds allow. It finds its sizes,
addresses and strides in a table of integers, and claims its rows there, so that one call on each
worker shares the work with no need for the GIL.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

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
# Where NumPy's or ml_dtypes's kernel gives a zero another sign than float32's does.
_FOR_ZEROS: dict[tuple[str, object], str] = {
    ("float16", "maximum"): "greater_of({1}, {0})",
    ("float16", "minimum"): "lesser_of({1}, {0})",
    ("bfloat16", "sign"): "np.copysign(sign({0}), {0})",
}


class Structure(NamedTuple):
    """What identifies a loop."""

    steps: tuple[tuple[Signature, tuple[int, ...], int], ...]
    kinds: str  # One letter for each slot.


def can_compile(signature: Signature) -> bool:
    types = (*signature.operands, *signature.computes, signature.result, signature.stored)
    if any(dtype.kind == "c" for dtype in types):
        return False
    if dtypes.kind(signature.result) == "f" and signature.stored == dtypes.UINT64:
        return False
    has_long = dtypes.INT64 in signature.operands or dtypes.UINT64 in signature.operands
    if has_long and any(dtype.name == "bfloat16" for dtype in types):
        return False  # By way of float64, it would be rounded twice.
    return signature.op.folds or _template(signature) is not None


def _template(signature: Signature) -> str | None:
    """16-bit floats are computed in float32, and rounded after each step."""
    if form := _FOR_ZEROS.get((signature.result.name, signature.op.kernel)):
        return form
    return expression(signature.op.code.numba, [*map(dtypes.accumulator, signature.computes)])


def _name(dtype: DType) -> str:
    return "np.uint8" if dtype.kind == "b" else f"np.{dtype.name}"


def _cast(value: str, source: DType | None, target: DType) -> str:
    """`source` is None for the result of an expression, which Numba may have widened."""
    if source is not None and source == target:
        return value
    if target.kind == "b":
        return f"(({value}) != 0)"
    if dtypes.is_half(target):
        if source is not None and source.itemsize >= 4 and source != dtypes.FLOAT32:
            value = f"halves.round_to_odd(np.float64({value}))"
        return f"halves.round_{target.name}(np.float32({value}))"
    if source is not None and dtypes.kind(source) == "f" and target.kind != "f":
        if source.name == "bfloat16":  # ml_dtypes makes 0 of what is out of range.
            low, high = np.iinfo(target).min, np.iinfo(target).max
            fits = f"(np.trunc({value}) >= {low}.0) & ({value} < {high + 1}.0)"
            return f"{_name(target)}(np.int64(select({fits}, {value}, 0)))"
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
            yield f"    p{at} = pointer({address}, {self._element(at)})"
        each_row = []
        for at, kind in enumerate(self._kinds):
            if kind.isupper() or at not in self._dtypes:
                continue
            first = len(HEADER) + at * (1 + OUTER_AXES)
            steps = (f" + i{axis} * table[{first + 1 + axis}]" for axis in range(OUTER_AXES))
            address = f"table[{first}]" + ("" if kind == SCALAR else "".join(steps))
            lines = [f"p{at} = pointer({address}, {self._element(at)})"]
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

    def _is_packed(self, at: int) -> bool:
        """Whether memory holds the bits of a 16-bit float. Scratch holds it as a float32."""
        return dtypes.is_half(self._dtypes[at]) and self._kinds[at].islower()

    def _element(self, at: int) -> str:
        return "np.uint16" if self._is_packed(at) else _name(dtypes.accumulator(self._dtypes[at]))

    def _store(self, at: int, index: str) -> str:
        if self._is_packed(at):
            return f"p{at}[{index}] = halves.store_{self._dtypes[at].name}(v{at})"
        return f"p{at}[{index}] = v{at}"

    def _load(self, at: int, index: str) -> str:
        if self._is_packed(at):
            return f"v{at} = halves.load_{self._dtypes[at].name}(p{at}[{index}])"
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
                inside.append(self._store(at, "j"))
            elif self._kinds[at] == NARROW:
                after.append(self._store(at, "0"))
        if is_wide:
            inside = ["for j in range(n):", *("    " + line for line in inside)]
        return before + inside + after


def _step(signature: Signature, operands: list[str], output: str) -> list[str]:
    template = _template(signature)
    assert template is not None
    typed = map(_cast, operands, signature.operands, signature.computes)
    given = signature.computes[0] if template == "{0}" else None  # A copy needs no rounding.
    value, dtype = _cast(template.format(*typed), given, signature.result), signature.result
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
