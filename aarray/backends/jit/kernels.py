"""Hand-written loops for Numba: products with a weight, attention, `rms_norm` and indexing.

Each function here makes the loop for some dtypes. A loop gets a range of its rows to do, scratch
memory, and then the addresses and numbers that `lowering.py` lays out. Strides are in bytes.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numpy import float32 as f32

from aarray.backends.jit import halves, vectors
from aarray.backends.jit.compiling import FAILED, PAUSED, WAITING
from aarray.backends.jit.functions import exp, inlined
from aarray.backends.jit.instructions import (
    add_and_publish,
    add_in_any_order,
    call_loop,
    fetch_and_add,
    load_published,
    pause,
    pointer,
    raise_and_publish,
    rank,
    reinterpret,
    select,
    unrank,
    use_widest_vectors,
)
from aarray.backends.jit.lowering import CACHE_LINE, FEW_ROWS, KEY_BLOCK, QUERY_BLOCK, ROW_PADDING
from aarray.backends.jit.vectors import HEIGHT, LANES, WIDTH

Loop = Callable[..., int]
#: Over sequences, heads and tokens. A parameter of this type takes three of the table's entries.
Strides = tuple[int, int, int]

_PREFETCHED_BYTES = 1 << 12
#: Rows of a weight to read side by side. They may all fall in one set of a cache, and processors
#: without AVX-512 mostly have eight ways to a set.
_TERMS = max(LANES, 8)


def claiming(body: Loop) -> Loop:
    """A loop that claims rows from its table, and gives `body` the rest of that as arguments."""
    entries = (f"table[{at}]" for at in itertools.count(4))
    arguments = ", ".join(
        f"({', '.join(itertools.islice(entries, 3))})" if kind == "Strides" else next(entries)
        for kind in [*body.__annotations__.values()][3:-1]
    )
    text = f"""def loop(table, scratch):
    use_widest_vectors()
    rows, grain = table[1], table[2]
    for _ in range(table[3]):
        first = fetch_and_add(table, grain)
        if first >= rows:
            return 0
        if body(first, min(first + grain, rows), scratch, {arguments}):
            return {FAILED}
    return 1"""
    scope: dict[str, Any] = {
        "fetch_and_add": fetch_and_add,
        "use_widest_vectors": use_widest_vectors,
    }
    scope["body"] = numba.njit(inline="always")(body)
    exec(text, scope)
    loop: Loop = scope["loop"]
    return loop


def _element(dtype: str) -> Callable[[int, int], Any]:
    """Gives the element at an address and an index, as a float32."""
    if dtype == "float32":
        return inlined(lambda address, index: pointer(address, f32)[index])
    if dtype == "int8":
        return inlined(lambda address, index: f32(pointer(address, np.int8)[index]))
    widen = getattr(halves, f"load_{dtype}")
    return inlined(lambda address, index: widen(pointer(address, np.uint16)[index]))


def product(
    weight_dtype: str, is_transposed: bool, widens_first: bool, is_scaled: bool, bias_dtype: str
) -> Loop:
    """`out = x @ weight * scales + bias`. Its rows are the columns of `out`.

    If it `widens_first`, each tile of the weight is widened once, and not on every pass over it.
    """
    size, has_bias = vectors.ITEMSIZES[weight_dtype], bool(bias_dtype)
    dot_products = vectors.dot_products("float32" if widens_first else weight_dtype)
    outer_products = vectors.outer_products(weight_dtype)
    weight_at, bias_at = _element(weight_dtype), _element(bias_dtype or "float32")

    def body(
        first: int, last: int, scratch: int, x: int, weight: int, scales: int, bias: int, out: int,
        rows: int, depth: int, x_stride: int, weight_stride: int, out_stride: int,
    ) -> int:  # fmt: skip
        scratch += -scratch % CACHE_LINE
        passes = (rows + HEIGHT - 1) // HEIGHT
        height = (rows + passes - 1) // passes
        if is_transposed:
            # Each pass over a tile of the weight prefetches its share of a later tile.
            pace = WIDTH * LANES * size // passes
            for left in range(first, last, WIDTH):
                width = min(WIDTH, last - left)
                start, stride = weight + left * weight_stride, weight_stride
                ahead = start + max(WIDTH * stride, _PREFETCHED_BYTES)
                if widens_first:
                    for column in range(width):
                        wide = pointer(scratch + 4 * depth * column, f32)
                        for at in range(depth):
                            wide[at] = weight_at(start + column * stride, at)
                    start, stride = scratch, 4 * depth
                for top in range(0, rows, height):
                    dot_products(
                        min(height, rows - top), width, depth, x + top * x_stride, x_stride,
                        start, stride, out + top * out_stride + 4 * left, out_stride, ahead, pace,
                    )  # fmt: skip
                    ahead += WIDTH * weight_stride // passes
        else:
            width = last - first
            stride = 4 * width + ROW_PADDING
            for at in range(rows * stride // 4):
                pointer(scratch, f32)[at] = 0
            block = _TERMS if rows <= FEW_ROWS else 64
            for term in range(0, depth, block):
                for top in range(0, rows, height):
                    outer_products(
                        min(height, rows - top), width, min(block, depth - term),
                        x + top * x_stride + 4 * term, x_stride,
                        weight + term * weight_stride + first * size, weight_stride,
                        scratch + top * stride, stride, block * weight_stride,
                    )  # fmt: skip
            for row in range(rows):
                totals = pointer(out + row * out_stride + 4 * first, f32)
                for at in range(width):
                    totals[at] = pointer(scratch + row * stride, f32)[at]
        if is_scaled or has_bias:
            for row in range(rows):
                totals = pointer(out + row * out_stride, f32)
                for column in range(first, last):
                    if is_scaled:
                        totals[column] *= pointer(scales, f32)[column]
                    if has_bias:
                        totals[column] += bias_at(bias, column)
        return 0

    return claiming(body)


@inlined
def _at(address: int, strides: Strides, sequence: int, head: int, token: int) -> int:
    return address + sequence * strides[0] + head * strides[1] + token * strides[2]


def attention(key_dtype: str, value_dtype: str, mask_dtype: str) -> Loop:
    """Its rows are blocks of the queries that share keys. It keeps one block of scores at a time.

    Softmax is found as the keys go by: when a later block has a higher peak, what has been added
    up so far is scaled down to match.
    """
    dot_products = vectors.dot_products(key_dtype)
    outer_products = vectors.outer_products(value_dtype)
    hides, adds = mask_dtype == "bool", mask_dtype == "float32"

    def body(
        first: int, last: int, scratch: int, q: int, k: int, v: int, mask: int, out: int,
        kv_heads: int, group: int, queries: int, keys: int, width: int, depth: int,
        scale_bits: int, is_causal: int,
        in_q: Strides, in_k: Strides, in_v: Strides, in_mask: Strides, in_out: Strides,
    ) -> int:  # fmt: skip
        blocks = (queries * group + QUERY_BLOCK - 1) // QUERY_BLOCK
        scale = f32(reinterpret(scale_bits))
        scores, peaks = scratch, pointer(scratch + 4 * QUERY_BLOCK * KEY_BLOCK, f32)
        totals = pointer(scratch + 4 * QUERY_BLOCK * (KEY_BLOCK + 1), f32)
        scaled = scratch + 4 * QUERY_BLOCK * (KEY_BLOCK + 2)
        mixed = scaled + 4 * QUERY_BLOCK * width
        for item in range(first, last):
            sequence, kv_head = divmod(item // blocks, kv_heads)
            start = item % blocks * QUERY_BLOCK
            count, seen = min(QUERY_BLOCK, queries * group - start), 0
            for row in range(count):
                query, head = (start + row) // group, kv_head * group + (start + row) % group
                source = pointer(_at(q, in_q, sequence, head, query), f32)
                for at in range(width):
                    pointer(scaled, f32)[row * width + at] = source[at] * scale
                for at in range(depth):
                    pointer(mixed, f32)[row * depth + at] = 0
                peaks[row], totals[row] = -np.inf, 0
                # Keys after the last that any of these queries may see are never read.
                end = min(query + 1, keys) if is_causal else keys
                if hides:
                    shown = pointer(_at(mask, in_mask, sequence, head, query), np.uint8)
                    while end > seen and not shown[end - 1]:
                        end -= 1
                seen = max(seen, end)

            for left in range(0, seen, KEY_BLOCK):
                length = min(KEY_BLOCK, seen - left)
                for top in range(0, count, HEIGHT):
                    for key in range(0, length, WIDTH):
                        address = _at(k, in_k, sequence, kv_head, left + key)
                        dot_products(
                            min(HEIGHT, count - top), min(WIDTH, length - key), width,
                            scaled + 4 * top * width, 4 * width, address, in_k[2],
                            scores + 4 * (top * KEY_BLOCK + key), 4 * KEY_BLOCK,
                            address + 4 * WIDTH * in_k[2], WIDTH * in_k[2] * LANES // width,
                        )  # fmt: skip
                for row in range(count):
                    query, head = (start + row) // group, kv_head * group + (start + row) % group
                    odds = pointer(scores + 4 * row * KEY_BLOCK, f32)
                    masks = _at(mask, in_mask, sequence, head, query)
                    allowed = query + 1 - left if is_causal else length
                    highest = rank(peaks[row])
                    for at in range(length):
                        score = select(at < allowed, odds[at], -np.inf)
                        if hides:
                            score = select(pointer(masks, np.uint8)[left + at], score, -np.inf)
                        if adds:
                            score += pointer(masks, f32)[left + at]
                        odds[at], highest = score, max(highest, rank(score))
                    peak = unrank(highest)
                    shift, total = select(peak == -np.inf, f32(0), peak), f32(0)
                    for at in range(length):
                        odds[at] = odd = exp(odds[at] - shift)
                        total = add_in_any_order(total, odd)
                    decay = exp(peaks[row] - shift)
                    peaks[row], totals[row] = peak, totals[row] * decay + total
                    for at in range(depth):
                        pointer(mixed, f32)[row * depth + at] *= decay
                for top in range(0, count, HEIGHT):
                    outer_products(
                        min(HEIGHT, count - top), depth, length,
                        scores + 4 * top * KEY_BLOCK, 4 * KEY_BLOCK,
                        _at(v, in_v, sequence, kv_head, left), in_v[2],
                        mixed + 4 * top * depth, 4 * depth, 4 * WIDTH * in_v[2],
                    )  # fmt: skip

            for row in range(count):
                query, head = (start + row) // group, kv_head * group + (start + row) % group
                target = pointer(_at(out, in_out, sequence, head, query), f32)
                # A query that sees no key has a total of 0, and gives zeros.
                inverse = f32(1) / select(totals[row] == 0, f32(1), totals[row])
                for at in range(depth):
                    target[at] = pointer(mixed, f32)[row * depth + at] * inverse
        return 0

    return claiming(body)


def rms_norm(weight_dtype: str) -> Loop:
    weight_at, has_weight = _element(weight_dtype or "float32"), bool(weight_dtype)

    def body(
        first: int, last: int, scratch: int, x: int, weight: int, out: int,
        width: int, x_stride: int, eps_bits: int,
    ) -> int:  # fmt: skip
        for row in range(first, last):
            source, target = pointer(x + row * x_stride, f32), pointer(out + 4 * row * width, f32)
            total = 0.0
            for at in range(width):
                total = add_in_any_order(total, np.float64(source[at] * source[at]))
            inverse = f32(1 / np.sqrt(total / width + reinterpret(eps_bits)))
            for at in range(width):
                target[at] = (
                    source[at] * inverse * (weight_at(weight, at) if has_weight else f32(1))
                )
        return 0

    return claiming(body)


def scatter() -> Loop:
    """Writes runs of bytes at the places that two indices give, over a block of two axes.

    It is one row, since the last write to a place must win. Unless it `writes`, it only checks.
    """

    def body(
        first: int, last: int, scratch: int, target: int, values: int, index0: int, index1: int,
        writes: int, outer: int, inner: int, runs: int, run_bytes: int,
        length0: int, length1: int, target0: int, target1: int, target_run: int,
        values_outer: int, values_inner: int, values_run: int,
        index0_outer: int, index0_inner: int, index1_outer: int, index1_inner: int,
    ) -> int:  # fmt: skip
        for i in range(outer):
            for j in range(inner):
                at0 = pointer(index0 + i * index0_outer + j * index0_inner, np.int64)[0]
                at1 = pointer(index1 + i * index1_outer + j * index1_inner, np.int64)[0]
                at0, at1 = at0 + (at0 < 0) * length0, at1 + (at1 < 0) * length1
                if not (0 <= at0 < length0 and 0 <= at1 < length1):
                    return 1
                for run in range(runs * writes):
                    source = values + i * values_outer + j * values_inner + run * values_run
                    place = target + at0 * target0 + at1 * target1 + run * target_run
                    for at in range(run_bytes):
                        pointer(place, np.uint8)[at] = pointer(source, np.uint8)[at]
        return 0

    return claiming(body)


def sequence() -> Loop:
    """Runs other loops in turn, on every thread that calls it. See `sequences.py` for its table.

    A thread joins the present loop, and leaves once no rows are left to claim. So when the last
    has left, every row is done, and that thread opens the next. None waits for another to arrive.
    """

    def loop(table: Any, scratch: int) -> int:
        count, budget, patience, first = table[1], table[2], table[3], table[4]
        while True:
            position = load_published(table)
            if position >= count:
                return 0
            entry = pointer(first + 32 * position, np.int64)
            inside, function, arguments, cost = entry, entry[1], entry[2], entry[3]
            add_and_publish(inside, 1)
            status = PAUSED
            while status > 0 and budget > 0:
                status = call_loop(function, arguments, scratch)
                budget -= cost
            if status == FAILED:
                raise_and_publish(table, count + 1)
            if add_and_publish(inside, -1) == 1 and status == 0:
                raise_and_publish(table, position + 1)
            if budget <= 0:
                return PAUSED
            waited = 0
            while load_published(table) == position and load_published(inside):
                pause()
                waited += 1
                if waited > patience:
                    return WAITING

    return loop
