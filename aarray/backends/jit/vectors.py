"""The inner loops of matrix products, which keep a tile of the result in vector registers.

Numba has no vector types, so these are written in LLVM's own instructions. Both multiply a few rows
of float32 by a weight that is widened as it is loaded. Addresses and strides are in bytes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic

from aarray.backends.jit.lowering import CACHE_LINE

Value = Any  # One of LLVM's.

_FEATURES = config.CPU_FEATURES or ("" if config.CPU_NAME else codegen.get_host_cpu_features())
_FEATURES = _FEATURES.split(",")
IS_X86 = binding.get_process_triple().startswith("x86")

#: The float32 values in a register.
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
#: A tile is `WIDTH` registers wide, and as high as the other registers allow, of 16 or 32.
WIDTH = 4
_HEIGHTS = (1, 2, 3) if IS_X86 and LANES < 16 else (1, 2, 4, 6)
HEIGHT = _HEIGHTS[-1]

_FLOAT, _INT32, _INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_BYTES = ir.IntType(8).as_pointer()
ITEMSIZES = {"float32": 4, "bfloat16": 2, "float16": 2, "int8": 1}


class _Emitter:
    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def moved(self, address: Value, index: Value, stride: Value) -> Value:
        index, stride = (_INT64(x) if isinstance(x, int) else x for x in (index, stride))
        return self.builder.gep(address, [self.builder.mul(index, stride)])

    def starts(self, address: Value, stride: Value, wanted: int, count: Value) -> list[Value]:
        """Of `wanted` rows. Those past `count` repeat the last, so no load leaves the array."""
        builder, last = self.builder, self.builder.sub(count, _INT64(1))
        first = builder.inttoptr(address, _BYTES)
        rows = (_INT64(row) for row in range(1, wanted))
        clamped = (builder.select(builder.icmp_signed("<", r, last), r, last) for r in rows)
        return [first, *(self.moved(first, row, stride) for row in clamped)]

    def load(self, address: Value, dtype: str, lanes: int) -> Value:
        builder, bits = self.builder, 8 * ITEMSIZES[dtype]
        floats, words = ir.VectorType(_FLOAT, lanes), ir.VectorType(_INT32, lanes)
        stored = ir.VectorType(ir.IntType(bits), lanes)
        raw = builder.load(builder.bitcast(address, stored.as_pointer()), align=1)
        if dtype == "int8":
            return builder.sitofp(raw, floats)
        if dtype == "bfloat16":
            raw = builder.shl(builder.zext(raw, words), words([16] * lanes))
        elif dtype == "float16" and ("+f16c" in _FEATURES or not IS_X86):
            return builder.fpext(builder.bitcast(raw, ir.VectorType(ir.HalfType(), lanes)), floats)
        elif dtype == "float16":
            return self._float16_by_bits(builder.sext(raw, words), floats)
        return builder.bitcast(raw, floats)

    def _float16_by_bits(self, bits: Value, floats: Any) -> Value:
        """Without F16C, LLVM would call a function that may be missing."""
        builder = self.builder

        def each(number: int) -> Value:
            return bits.type([number] * floats.count)

        moved = builder.and_(builder.shl(bits, each(13)), each(-0x70000001))
        finite = builder.fmul(builder.bitcast(moved, floats), floats([2.0**112] * floats.count))
        special = builder.bitcast(builder.or_(moved, each(0x7F800000)), floats)
        is_special = builder.icmp_signed("==", builder.and_(bits, each(0x7C00)), each(0x7C00))
        return builder.select(is_special, special, finite)

    def store(self, address: Value, value: Value) -> None:
        self.builder.store(value, self.builder.bitcast(address, value.type.as_pointer()), align=1)

    def pick(self, first: Value, second: Value, lanes: Sequence[int]) -> Value:
        return self.builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(lanes))(lanes))

    def broadcast(self, address: Value, lanes: int) -> Value:
        value = self.load(address, "float32", 1)
        return self.pick(value, value, [0] * lanes)

    def variable(self, value: Value) -> Value:
        return cgutils.alloca_once_value(self.builder, value)

    def zeros(self, height: int, width: int, lanes: int) -> list[list[Value]]:
        zero = ir.VectorType(_FLOAT, lanes)(None)
        return [[self.variable(zero) for _ in range(width)] for _ in range(height)]

    def add_product(self, total: Value, a: Value, b: Value) -> None:
        builder, fused = self.builder, ["contract"]
        product = builder.fmul(a, b, flags=fused)
        builder.store(builder.fadd(builder.load(total), product, flags=fused), total)

    def sums(self, vectors: Sequence[Value]) -> Value:
        """One vector with the sum of each. Adding pairs at once takes far fewer shuffles."""
        add, vectors = self.builder.fadd, [*vectors]
        # Within groups of four lanes, which is the cheapest kind of shuffle.
        left = [at - at % 4 + (0, 2, LANES, LANES + 2)[at % 4] for at in range(LANES)]
        right = [at + 1 for at in left]
        while len(vectors) > 1:
            pairs = zip(vectors[::2], vectors[1::2], strict=True)
            vectors = [add(self.pick(a, b, left), self.pick(a, b, right)) for a, b in pairs]
        (total,) = vectors
        while (lanes := total.type.count) > WIDTH:
            low, high = [*range(lanes // 2)], [*range(lanes // 2, lanes)]
            total = add(self.pick(total, total, low), self.pick(total, total, high))
        return total

    def prefetch(self, address: Value) -> None:
        """Data to read, into the second level of cache. No address can make it fault."""
        kind = ir.FunctionType(ir.VoidType(), [_BYTES, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(self.builder.module, kind, "llvm.prefetch.p0")
        self.builder.call(function, [address, _INT32(0), _INT32(2), _INT32(1)])

    def choose(self, count: Value, limits: Sequence[int], emit: Callable[[int], None]) -> None:
        """Emit code for each of `limits`, and run that for the least which `count` is within."""
        if len(limits) == 1:
            emit(limits[0])
            return
        with self.builder.if_else(self.builder.icmp_signed("<=", count, _INT64(limits[0]))) as arms:
            with arms[0]:
                emit(limits[0])
            with arms[1]:
                self.choose(count, limits[1:], emit)


@functools.cache
def dot_products(dtype: str) -> Any:
    """For a weight whose rows are the terms of a sum: `out[i, j] = x[i] · weight[j]`.

    The tile has up to `HEIGHT` `rows` and `WIDTH` `columns`. Meanwhile it prefetches from `ahead`
    on, moving `pace` bytes for each `LANES` terms.
    """
    size = ITEMSIZES[dtype]

    @intrinsic
    def tile(
        context: Any, rows: Any, columns: Any, depth: Any, x: Any, x_stride: Any, weight: Any,
        weight_stride: Any, out: Any, out_stride: Any, ahead: Any, pace: Any,
    ) -> Any:  # fmt: skip
        return types.none(*[types.int64] * 11), emit

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows, columns, depth, x, x_stride, weight, weight_stride, *rest = arguments
        out, out_stride, ahead, pace = rest
        e, whole = _Emitter(builder), builder.udiv(depth, _INT64(LANES))
        weights = e.starts(weight, weight_stride, WIDTH, columns)

        def emit_height(height: int) -> None:
            xs, totals = e.starts(x, x_stride, height, rows), e.zeros(height, WIDTH, LANES)
            with cgutils.for_range(builder, whole) as loop:
                coming = e.moved(builder.inttoptr(ahead, _BYTES), loop.index, pace)
                for offset in range(0, WIDTH * LANES * size, CACHE_LINE):
                    e.prefetch(e.moved(coming, offset, 1))
                left = [e.load(e.moved(row, loop.index, 4 * LANES), "float32", LANES) for row in xs]
                for column, start in enumerate(weights):
                    right = e.load(e.moved(start, loop.index, size * LANES), dtype, LANES)
                    for row in range(height):
                        e.add_product(totals[row][column], left[row], right)
            sums = [e.variable(e.sums([*map(builder.load, row)])) for row in totals]
            done = builder.mul(whole, _INT64(LANES))
            with cgutils.for_range(builder, depth, done) as loop:
                a, b, c, d = (e.load(e.moved(w, loop.index, size), dtype, 1) for w in weights)
                right = e.pick(e.pick(a, b, [0, 1]), e.pick(c, d, [0, 1]), [0, 1, 2, 3])
                for total, row in zip(sums, xs, strict=True):
                    e.add_product(total, e.broadcast(e.moved(row, loop.index, 4), WIDTH), right)
            for total, row in zip(sums, e.starts(out, out_stride, height, rows), strict=True):
                places = e.starts(builder.ptrtoint(row, _INT64), 4, WIDTH, columns)
                for column, place in enumerate(places):
                    e.store(place, builder.extract_element(builder.load(total), _INT32(column)))

        e.choose(rows, _HEIGHTS, emit_height)
        return context.get_dummy_value()

    return tile


@functools.cache
def outer_products(dtype: str) -> Any:
    """For a weight whose columns are the terms of a sum: `out[i] += x[i] @ weight`.

    The tile has up to `HEIGHT` `rows`, and any number of `columns`. Meanwhile it prefetches what
    lies `ahead` bytes after each part of the weight.
    """
    size = ITEMSIZES[dtype]

    @intrinsic
    def tile(
        context: Any, rows: Any, columns: Any, depth: Any, x: Any, x_stride: Any, weight: Any,
        weight_stride: Any, out: Any, out_stride: Any, ahead: Any,
    ) -> Any:  # fmt: skip
        return types.none(*[types.int64] * 10), emit

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows, columns, depth, x, x_stride, weight, weight_stride, out, out_stride, ahead = arguments
        e = _Emitter(builder)
        first_weight, done = builder.inttoptr(weight, _BYTES), e.variable(_INT64(0))

        def emit_columns(height: int, width: int, lanes: int) -> None:
            """For as many of the columns that are left as fill `width` vectors."""
            xs, outs = e.starts(x, x_stride, height, rows), e.starts(out, out_stride, height, rows)
            start, step = builder.load(done), _INT64(width * lanes)
            count = builder.udiv(builder.sub(columns, start), step)
            builder.store(builder.add(start, builder.mul(count, step)), done)
            with cgutils.for_range(builder, count) as across:
                first = builder.add(start, builder.mul(across.index, step))
                totals = e.zeros(height, width, lanes)
                with cgutils.for_range(builder, depth) as loop:
                    terms = e.moved(e.moved(first_weight, first, size), loop.index, weight_stride)
                    for offset in range(0, width * lanes * size, CACHE_LINE):
                        e.prefetch(e.moved(e.moved(terms, ahead, 1), offset, 1))
                    left = [e.broadcast(e.moved(row, loop.index, 4), lanes) for row in xs]
                    for column in range(width):
                        right = e.load(e.moved(terms, column, size * lanes), dtype, lanes)
                        for row in range(height):
                            e.add_product(totals[row][column], left[row], right)
                for column in range(width):
                    places = [e.moved(e.moved(row, first, 4), column, 4 * lanes) for row in outs]
                    # All are loaded before any is stored, since a repeated row must count once.
                    earlier = [e.load(place, "float32", lanes) for place in places]
                    for place, value, total in zip(places, earlier, totals, strict=True):
                        e.store(place, builder.fadd(value, builder.load(total[column])))

        e.choose(rows, _HEIGHTS, lambda height: emit_columns(height, WIDTH, LANES))
        emit_columns(HEIGHT, 1, LANES)
        emit_columns(HEIGHT, 1, 1)
        return context.get_dummy_value()

    return tile
