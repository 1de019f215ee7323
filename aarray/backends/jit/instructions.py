"""Single LLVM instructions that Numba has no spelling for."""

from __future__ import annotations

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_TWINS = {types.float32: types.int32, types.float64: types.int64}
_TWINS |= {whole: real for real, whole in _TWINS.items()}


@intrinsic
def fma(context: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded once, in the type of `a`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return a(a, a, a), emit


@intrinsic
def reinterpret(context: Any, value: Any) -> Any:
    """A float's bits as a signed integer, or the reverse."""
    result = _TWINS[value]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(result))

    return result(value), emit


@intrinsic
def select(context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """A choice with no branch, in the type of `if_true`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(*arguments)

    return if_true(types.boolean, if_true, if_true), emit


@intrinsic
def add_in_any_order(context: Any, total: Any, term: Any) -> Any:
    """Lets a sum keep one total for each lane. NaN and infinities keep their meaning."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(*arguments, flags=["reassoc"])

    return total(total, total), emit


@intrinsic
def use_widest_vectors(context: Any) -> Any:
    """LLVM otherwise keeps to 256 bits, also where the processor has 512."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # llvmlite's own `add` takes only the attributes that have no value.
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        return context.get_dummy_value()

    return types.none(), emit


@intrinsic
def pointer(context: Any, address: Any, scalar_class: Any) -> Any:
    result = types.CPointer(scalar_class.instance_type)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(result))

    return result(types.int64, scalar_class), emit


@intrinsic
def fetch_and_add(context: Any, counter: Any, amount: Any) -> Any:
    """Atomically add to `counter[0]`, and give what it held."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.atomic_rmw("add", *arguments, "monotonic")

    return types.int64(counter, types.int64), emit


def _flip_if_negative(builder: Any, bits: Any) -> Any:
    sign = builder.ashr(bits, bits.type(bits.type.width - 1))
    return builder.xor(bits, builder.lshr(sign, bits.type(1)))


@intrinsic
def rank(context: Any, value: Any) -> Any:
    """An integer that sorts as the float does, with NaN last. Their maximum vectorises."""
    result = _TWINS[value]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (x,), whole = arguments, context.get_value_type(result)
        ranked = _flip_if_negative(builder, builder.bitcast(x, whole))
        return builder.select(builder.fcmp_unordered("uno", x, x), whole(result.maxval), ranked)

    return result(value), emit


@intrinsic
def unrank(context: Any, value: Any) -> Any:
    result = _TWINS[value]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = _flip_if_negative(builder, arguments[0])
        return builder.bitcast(bits, context.get_value_type(result))

    return result(value), emit


@intrinsic
def add_and_publish(context: Any, counter: Any, amount: Any) -> Any:
    """`fetch_and_add`, which also orders this thread's other reads and writes around itself."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.atomic_rmw("add", *arguments, "acq_rel")

    return types.int64(counter, types.int64), emit


@intrinsic
def raise_and_publish(context: Any, counter: Any, value: Any) -> Any:
    """Atomically make `counter[0]` at least `value`, after this thread's earlier writes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.atomic_rmw("max", *arguments, "acq_rel")

    return types.int64(counter, types.int64), emit


@intrinsic
def load_published(context: Any, counter: Any) -> Any:
    """`counter[0]`. This thread then sees all that was written before it was published."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(arguments[0], "acquire", 8)

    return types.int64(counter), emit


@intrinsic
def pause(context: Any) -> Any:
    """In a loop that waits: leaves the core to its other hardware thread for a moment."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if binding.get_process_triple().startswith("x86"):
            kind = ir.FunctionType(ir.VoidType(), [])
            name = "llvm.x86.sse2.pause"
            builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [])
        return context.get_dummy_value()

    return types.none(), emit


@intrinsic
def call_loop(context: Any, address: Any, table: Any, scratch: Any) -> Any:
    """Call the compiled loop at `address`. Its table is given by its address too."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole = ir.IntType(64)
        kind = ir.FunctionType(whole, [whole.as_pointer(), whole])
        function = builder.inttoptr(arguments[0], kind.as_pointer())
        return builder.call(function, [builder.inttoptr(arguments[1], kind.args[0]), arguments[2]])

    return types.int64(types.int64, types.int64, types.int64), emit
