"""oneDNN's primitives: made on first use, kept in a bounded cache, and run from any thread."""

from __future__ import annotations

import ctypes
import functools
import itertools
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from ctypes import byref, c_char_p, c_int, c_void_p
from typing import Any, NamedTuple

from aarray.backends import pool
from aarray.backends.onednn import memory
from aarray.backends.onednn.library import Handle, Library, UnsupportedError
from aarray.backends.onednn.memory import ANY, Format, describe, dims
from aarray.backends.onednn.threads import Team
from aarray.core.devices import Buffer
from aarray.core.dtypes import DType
from aarray.core.geometry import Shape
from aarray.core.layouts import Layout

MAX_PRIMITIVES = 1024
#: oneDNN 3.2 never frees the code of a convolution with an activation in it, some 60 KB, and makes
#: it anew each time (uxlfoundation/oneDNN#1757). So only this many are ever made. In
#: later ones the activation is a second pass, in place. Without AVX-512, a `linear` with a packed
#: weight runs as a 1 x 1 convolution, and counts as one.
MAX_FUSED_CONVOLUTIONS = 512
_fused_convolutions = itertools.count()

# From dnnl_common_types.h and dnnl_types.h, version 3.
SOURCE, TARGET, WEIGHTS, BIAS, _SCALE, _SHIFT, _SCRATCHPAD = 1, 17, 33, 41, 51, 52, 80
_SECOND_SOURCE = 2
_POST_OP = 32768
ADDEND = _POST_OP | _SECOND_SOURCE  # The second source of the first post-op.
FINITE_RELU, TANH_GELU, SILU, GELU = 0x20, 0x2B, 0x2C, 0x31
RELU = -1  # oneDNN's own turns NaN into 0, so this one is made of slower steps.
MAXIMUM, MEAN_WITH_PADDING, MEAN_WITHOUT_PADDING = 0x1FF, 0x2FF, 0x3FF
ADD, MULTIPLY, _GREATER_OF = 0x1FFF0, 0x1FFF1, 0x1FFF2
REDUCTIONS = 0x2FFF2, 0x2FFF3, 0x2FFF4  # The maximum, minimum and sum.
_DIRECT, _ELU, _LINEAR = 0x1, 0x22, 0x26
_ACCURATE_SOFTMAX = 0x30000
_SCALE_AND_SHIFT = 0x2 | 0x4
_INFERENCE = 96
_USER_SCRATCHPAD = 1
_IN_ORDER = 1
_IMPLEMENTATION, _ARGUMENT_DESCRIPTOR = 8, 255


class Motion(NamedTuple):
    """How a kernel moves over an image. Each member has one number for each spatial axis."""

    stride: Shape
    dilation: Shape
    before: Shape  # Padding.
    after: Shape


class Finish(NamedTuple):
    """What a primitive does to its result, in this order, while that is still in registers."""

    adds: bool = False
    activation: int = 0
    scale: float = 1
    #: But first of all: `ADD` or `MULTIPLY`, with a number for each column of a matrix.
    by_column: int = 0


class _Argument(ctypes.Structure):
    _fields_ = (("role", c_int), ("memory", c_void_p))


#: For one call at a time: a stream, memory objects, their list by role, and their owners.
Binding = tuple[Handle, list[c_void_p], Any, list[Handle]]


class Primitive:
    """Takes one buffer for each of its `roles`, in their order."""

    #: An activation that was not fused, which the caller must run on the target.
    activation: Primitive | None = None
    #: The size of the team that it was made for.
    threads = 1

    def __init__(self, library: Library, description: Handle, roles: Sequence[int]) -> None:
        self._library = library
        self._description = description  # It owns the descriptors.
        name = c_char_p()
        library.check(library.primitive_desc_query(description, _IMPLEMENTATION, 0, byref(name)))
        self.implementation = (name.value or b"").decode()
        if self.implementation.startswith("ref"):
            raise UnsupportedError("only the reference kernel, which NumPy outruns")
        self._primitive = Handle(library, "primitive", library.primitive_create, description)
        self.descriptors: Mapping[int, int] = {
            role: library.primitive_desc_query_md(description, _ARGUMENT_DESCRIPTOR, role)
            for role in (*roles, _SCRATCHPAD)
        }
        self.layouts = {role: memory.layout_of(library, self.descriptors[role]) for role in roles}
        self.nbytes = {
            role: library.memory_desc_get_size(found) for role, found in self.descriptors.items()
        }
        # With the library's own scratchpad, a primitive is not safe on several threads.
        self.scratchpad_bytes = self.nbytes[_SCRATCHPAD]
        #: For each role: the layout and physical shape in which `layers` stores it.
        self.arrangements: dict[int, tuple[Layout | None, Shape]] = {}
        self._idle: deque[Binding] = deque()

    def run(self, *buffers: Buffer) -> None:
        scratchpad = pool.buffers.empty((self.scratchpad_bytes,), memory.BYTE)
        self.execute(self.bind(buffers, scratchpad))

    def bind(self, buffers: Sequence[Buffer], scratchpad: Buffer) -> Binding:
        """The arguments of a call. The caller keeps the memory alive until that has ended."""
        library = self._library
        try:
            binding = self._idle.pop()
        except IndexError:
            binding = self._new_binding()
        if self.scratchpad_bytes:
            buffers = (*buffers, scratchpad)
        assert len(buffers) == len(binding[1])
        pointers = map(memory.pointer, buffers)
        library.check(max(map(library.memory_set_data_handle, binding[1], pointers)))
        return binding

    def execute(self, binding: Binding) -> None:
        library, (stream, memories, arguments, _) = self._library, binding
        # On OpenMP it has finished when it returns.
        library.check(library.primitive_execute(self._primitive, stream, len(memories), arguments))
        self._idle.append(binding)

    def _new_binding(self) -> Binding:
        library = self._library
        stream = Handle(library, "stream", library.stream_create, library.engine, _IN_ORDER)
        memories = {
            role: Handle(library, "memory", library.memory_create, found, library.engine, None)
            for role, found in self.descriptors.items()
            if self.nbytes[role]
        }
        pairs = [_Argument(role, handle._as_parameter_) for role, handle in memories.items()]
        handles = [handle._as_parameter_ for handle in memories.values()]
        return stream, handles, (_Argument * len(pairs))(*pairs), [*memories.values()]


def get(team: Team, make: Callable[..., Primitive], *request: Any) -> Primitive:
    """`make(library, *request)`, for the team's size, which a primitive keeps for good."""
    found = _cached(team.library, team.size, make, request)
    if isinstance(found, str):
        raise UnsupportedError(found)
    return found


@functools.lru_cache(MAX_PRIMITIVES)
def _cached(
    library: Library, threads: int, make: Callable[..., Primitive], request: tuple[Any, ...]
) -> Primitive | str:
    try:
        made = make(library, *request)
    except UnsupportedError as reason:
        return str(reason)
    made.threads = threads
    if made.activation is not None:
        made.activation.threads = threads
    return made


def reorder(library: Library, source: Format, target: Format) -> Primitive:
    return _reorder(library, describe(library, source), describe(library, target))


def weights_reorder(library: Library, source: Format, user: Primitive) -> Primitive:
    """Into the layout that `user` chose, which may have more padding than its tag implies."""
    return _reorder(library, describe(library, source), user.descriptors[WEIGHTS])


def _reorder(library: Library, source: Any, target: Any) -> Primitive:
    create, cpu = library.reorder_primitive_desc_create, library.engine
    attributes = _attributes(library)
    description = Handle(library, "primitive_desc", create, source, cpu, target, cpu, attributes)
    return Primitive(library, description, (SOURCE, TARGET))


def convolution(
    library: Library,
    source: Format,
    weights: Shape,
    target: Format,
    motion: Motion,
    finish: Finish,
) -> Primitive:
    """Takes the source, weights, bias, target and any addend."""
    if finish.activation and next(_fused_convolutions) >= MAX_FUSED_CONVOLUTIONS:
        plain = convolution(library, source, weights, target, motion, Finish(finish.adds))
        count = plain.nbytes[TARGET] // memory.FLOAT32.itemsize
        plain.activation = _activation(library, Format((count,), "a"), finish.activation)
        return plain
    attributes, addends = _finishing(library, finish, target)
    description = Handle(
        library,
        "primitive_desc",
        library.convolution_forward_primitive_desc_create,
        library.engine,
        _INFERENCE,
        _DIRECT,
        describe(library, source),
        describe(library, Format(weights, ANY)),
        describe(library, Format(target.shape[1:2], "a")),
        describe(library, target),
        dims(motion.stride),
        *_gaps_and_padding(motion),
        attributes,
    )
    return Primitive(library, description, (SOURCE, WEIGHTS, BIAS, TARGET, *addends))


def _activation(library: Library, elements: Format, activation: int) -> Primitive:
    """Takes one buffer three times. It is `max(x, x)` with post-ops, since `RELU` needs two."""
    create, each = library.binary_primitive_desc_create, describe(library, elements)
    attributes, _ = _finishing(library, Finish(activation=activation), elements)
    request = _GREATER_OF, each, each, each, attributes
    description = Handle(library, "primitive_desc", create, library.engine, *request)
    return Primitive(library, description, (SOURCE, _SECOND_SOURCE, TARGET))


def product(
    library: Library, left: Format, right: Format, target: Format, has_bias: bool, finish: Finish
) -> Primitive:
    """Takes the two factors, any bias, the target and the operands of `finish`."""
    attributes, addends = _finishing(library, finish, target)
    description = Handle(
        library,
        "primitive_desc",
        library.matmul_primitive_desc_create,
        library.engine,
        describe(library, left),
        describe(library, right),
        describe(library, Format((1, target.shape[1]), "ab")) if has_bias else None,
        describe(library, target),
        attributes,
    )
    return Primitive(library, description, (SOURCE, WEIGHTS, *[BIAS] * has_bias, TARGET, *addends))


def binary(
    library: Library, kind: int, source: Format, other: Shape, dtype: DType, finish: Finish
) -> Primitive:
    """Takes the source, an operand that broadcasts, a target of `dtype`, and those of `finish`."""
    attributes, operands = _finishing(library, finish, source)
    formats = source, Format(other, source.tag), source._replace(dtype=dtype)
    request = kind, *(describe(library, each) for each in formats), attributes
    create = library.binary_primitive_desc_create
    description = Handle(library, "primitive_desc", create, library.engine, *request)
    return Primitive(library, description, (SOURCE, _SECOND_SOURCE, TARGET, *operands))


def reduction(library: Library, kind: int, rows: Format) -> Primitive:
    """Takes a matrix, and a target with a number for each row."""
    source, target = describe(library, rows), describe(library, Format((rows.shape[0], 1), "ab"))
    request = kind, source, target, 0, 0, _attributes(library)
    create = library.reduction_primitive_desc_create
    description = Handle(library, "primitive_desc", create, library.engine, *request)
    return Primitive(library, description, (SOURCE, TARGET))


def softmax(library: Library, rows: Format) -> Primitive:
    """Takes the source and the target, which may be one buffer."""
    create, both = library.softmax_forward_primitive_desc_create, describe(library, rows)
    request = _INFERENCE, _ACCURATE_SOFTMAX, both, both, 1, _attributes(library)
    description = Handle(library, "primitive_desc", create, library.engine, *request)
    return Primitive(library, description, (SOURCE, TARGET))


def layer_normalisation(library: Library, rows: Format, eps: float) -> Primitive:
    """Takes the source, scale, shift and target."""
    create = library.layer_normalization_forward_primitive_desc_create
    both = describe(library, rows)
    request = _INFERENCE, both, both, None, eps, _SCALE_AND_SHIFT, _attributes(library)
    description = Handle(library, "primitive_desc", create, library.engine, *request)
    return Primitive(library, description, (SOURCE, _SCALE, _SHIFT, TARGET))


def pooling(
    library: Library, kind: int, source: Format, target: Shape, kernel: Shape, motion: Motion
) -> Primitive:
    """Takes the source and the target, which have one layout."""
    description = Handle(
        library,
        "primitive_desc",
        library.pooling_forward_primitive_desc_create,
        library.engine,
        _INFERENCE,
        kind,
        describe(library, source),
        describe(library, Format(target, source.tag)),
        dims(motion.stride),
        dims(kernel),
        *_gaps_and_padding(motion),
        _attributes(library),
    )
    return Primitive(library, description, (SOURCE, TARGET))


def _gaps_and_padding(motion: Motion) -> tuple[Any, ...]:
    gaps = [step - 1 for step in motion.dilation]  # oneDNN counts dilation from 0.
    return dims(gaps), dims(motion.before), dims(motion.after)


def _finishing(library: Library, finish: Finish, target: Format) -> tuple[Handle, list[int]]:
    """The attributes, and the roles of their operands."""
    steps = Handle(library, "post_ops", library.post_ops_create)
    binaries = [(finish.by_column, Format((1, target.shape[1]), "ab"))] if finish.by_column else []
    binaries += [(ADD, target)] * finish.adds
    for kind, operand in binaries:
        library.check(library.post_ops_append_binary(steps, kind, describe(library, operand)))
    if finish.activation == RELU:
        # This keeps NaN, and then adding 0 turns -0 into 0.
        library.check(library.post_ops_append_eltwise(steps, _ELU, 0, 0))
        library.check(library.post_ops_append_eltwise(steps, _LINEAR, 1, 0))
    elif finish.activation:
        alpha = finish.activation == SILU  # For relu, it is the slope below zero.
        library.check(library.post_ops_append_eltwise(steps, finish.activation, alpha, 0))
    if finish.scale != 1:
        library.check(library.post_ops_append_eltwise(steps, _LINEAR, finish.scale, 0))
    attributes = _attributes(library)
    library.check(library.primitive_attr_set_post_ops(attributes, steps))
    return attributes, [ADDEND + _POST_OP * position for position in range(len(binaries))]


def _attributes(library: Library) -> Handle:
    attributes = Handle(library, "primitive_attr", library.primitive_attr_create)
    library.check(library.primitive_attr_set_scratchpad_mode(attributes, _USER_SCRATCHPAD))
    return attributes
