"""`compile`: a whole function as one operation."""

from __future__ import annotations

import functools
import inspect
import itertools
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, ParamSpec, TypeVar, overload

import aarray_engine as engine
from aarray.core import callables, capture, devices, fperrors, recording
from aarray.core.capture import NotCoveredError
from aarray.core.chunk import Operand
from aarray.core.errors import DeviceError
from aarray.core.settings import settings
from aarray.plan import replay
from aarray.plan.arguments import Arguments, StandIns, leaves
from aarray.plan.graph import Graph

P = ParamSpec("P")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

#: For each function, and for each object whose method it is.
MAX_SIGNATURES = 128

_UNKNOWN: Any = object()
_clock = itertools.count()


@overload
def compile(fn: F, /, *, static: str | Iterable[str] = ()) -> F: ...
@overload
def compile(*, static: str | Iterable[str] = ()) -> Callable[[F], F]: ...
def compile(fn: Callable[..., Any] | None = None, /, *, static: str | Iterable[str] = ()) -> Any:
    """Make a function of many array calls cost the event loop about as much as one.

    `fn` runs once for each signature: its arguments' shapes, dtypes and static values. Later calls
    replay its array steps as one operation, so they do not see Python state change. Arrays that it
    closes over are used by reference. :doc:`/functions` has the rules.

    Parameters
    ----------
    fn : callable
        A plain function or method. It takes and returns arrays, other values, and tuples, lists
        and mappings of them. It cannot read an array's value, since none exists while it runs.
    static : str or iterable of str
        The names of float parameters whose values `fn` needs, as it does to branch on them. Other
        floats are supplied at each call, and any other value is always static.

    Returns
    -------
    callable
        A function with the same parameters and results. Without `fn`, a decorator.

    Raises
    ------
    TypeError
        If `fn` is an ``async def``, or at a call, if a static argument is not hashable.
    ValueError
        If `static` names no parameter.
    AarrayError
        At a call, before anything is queued, if `fn` does something that cannot be replayed.

    Notes
    -----
    A signature has each array's shape, dtype, device, strides and writability, and how it overlaps
    the others. It leaves out the offset, so ``table[i]`` has one signature for every ``i``. Each
    array with `Array.attach_grad` is a signature of its own. Static values that have one type and
    compare equal count as one. ``np.errstate``, the default device and the settings
    ``default_float`` and ``types`` count too. The latest 128 signatures are kept.

    Examples
    --------
    >>> def squash(x: aa.Array, gain: float) -> aa.Array:
    ...     return aa.tanh(x * gain) + 1
    >>> compiled = aa.compile(squash)
    >>> await compiled(aa.zeros(2), 0.5).tolist()
    [1.0, 1.0]
    """
    if fn is None:
        return functools.partial(compile, static=static)
    if not callable(fn) or callables.is_async(fn) or inspect.isasyncgenfunction(fn):
        raise TypeError(
            f"compile: fn must be a plain function, not {fn!r}. Compile the array code that comes "
            "between its awaits."
        )
    return Compiled(fn, frozenset([static] if isinstance(static, str) else static))


class Compiled(Generic[P, T]):
    """See `compile`."""

    def __init__(self, fn: Callable[P, T], static: frozenset[str]) -> None:
        functools.update_wrapper(self, fn, updated=())
        self._fn, self._static = fn, static
        self._name = getattr(fn, "__name__", type(fn).__name__)
        try:
            parameters = [*inspect.signature(fn).parameters.values()]
        except ValueError:  # A built-in need not have one.
            parameters = []
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
        if not takes_any and (unknown := static.difference(each.name for each in parameters)):
            raise ValueError(f"compile: {self._name} has no parameter {min(unknown)!r} for static")
        #: The name of each position. The last stands for all later ones.
        self._names = [each.name for each in parameters if each.kind <= each.VAR_POSITIONAL] or [""]
        self._graphs: dict[Any, Graph | None] = {}  # None if a plan cannot hold its steps.
        self._graphs_by_object: dict[int, dict[Any, Graph | None]] = {}
        self._has_warned = False

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self._call_method, instance)

    def __reduce__(self) -> Any:
        is_decorator = getattr(inspect.getmodule(self._fn), self._name, None) is self
        return self._name if is_decorator else (Compiled, (self._fn, self._static))

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> T:
        result: T = self._call(self._graphs, (), args, kwargs)
        return result

    def _call_method(self, instance: object, /, *args: Any, **kwargs: Any) -> Any:
        """The object's plans go when it does, and it need not be hashable."""
        graphs = self._graphs_by_object.get(id(instance))
        if graphs is None:
            try:
                engine.when_collected(instance, self._graphs_by_object.pop, id(instance), None)
            except TypeError:  # It has no weak references.
                return self._call(self._graphs, (), (instance, *args), kwargs)
            graphs = self._graphs_by_object.setdefault(id(instance), {})
        return self._call(graphs, (instance,), args, kwargs)

    def _call(self, graphs: dict[Any, Graph | None], bound: Any, args: Any, kwargs: Any) -> Any:
        graph = None
        # An outer capture notes its steps as its own, and so does the tape.
        if not (capture.current() or (recording.open_blocks and recording.active())):
            arguments = Arguments(self._name)
            graph = self._find(graphs, arguments, bound, args, kwargs)
            if graph is not None and (shared := _shared_chunks(graph.closed_over, arguments)):
                arguments = Arguments(self._name, shared)
                graph = self._find(graphs, arguments, bound, args, kwargs)
        if graph is None:
            return self._fn(*bound, *args, **kwargs)
        return replay.call(graph, arguments)

    def _find(
        self,
        graphs: dict[Any, Graph | None],
        arguments: Arguments,
        bound: Any,
        args: Any,
        kwargs: Any,
    ) -> Graph | None:
        static, describe = self._static, arguments.describe
        parts = [
            fperrors.settings(),
            devices.default_name(),
            settings.default_float,
            settings.types,
        ]
        for position, value in enumerate(args, len(bound)):
            parts.append(describe(value, bool(static) and self._name_at(position) in static))
        for name, value in kwargs.items():
            parts.append((name, describe(value, name in static)))
        key = tuple(parts)
        if not arguments.is_covered or (arguments.frozen and _shared_chunks({}, arguments)):
            return None
        try:
            graph = graphs.get(key, _UNKNOWN)
        except TypeError as error:
            raise TypeError(
                f"compile: an argument of {self._name} is not an array or a float, so it is "
                f"static, and must be hashable: {error}"
            ) from None
        if graph is _UNKNOWN or (graph is not None and graph.is_stale):
            graph = self._capture(arguments, bound, args, kwargs)
            self._remember(graphs, key, graph, len(bound))
        elif graph is not None and engine.is_shuffled():
            _require_same(graph, self._capture(arguments, bound, args, kwargs))
        if graph is not None:
            graph.last_use = next(_clock)
        return graph

    def _name_at(self, position: int) -> str:
        return self._names[min(position, len(self._names) - 1)]

    def _capture(self, arguments: Arguments, bound: Any, args: Any, kwargs: Any) -> Graph | None:
        def call(stand_ins: StandIns) -> Any:
            names = map(self._name_at, itertools.count(len(bound)))
            given = [*zip(names, args, strict=False), *kwargs.items()]
            values = [stand_ins.of(value, name, name in self._static) for name, value in given]
            before = leaves(values)
            named = dict(zip(kwargs, values[len(args) :], strict=True))
            result = self._fn(*bound, *values[: len(args)], **named)
            if [*map(id, leaves(values))] != [*map(id, before)]:
                raise engine.AarrayError(
                    f"compile: {self._name} changes a list or a mapping that it was given, which "
                    "later calls would not do. Return the new items, or write with aa.assign."
                )
            return result

        try:
            return Graph(self._name, call, arguments)
        except NotCoveredError:
            return None
        except DeviceError:
            # What it computes from a NumPy argument is tied to the CPU, unlike in a plain call.
            if any(isinstance(chunk, Operand) for chunk in arguments.chunks):
                return None
            raise

    def _remember(
        self, graphs: dict[Any, Graph | None], key: Any, graph: Graph | None, skipped: int
    ) -> None:
        known = graphs.copy()
        graphs[key] = graph
        if len(known) < MAX_SIGNATURES:
            return
        ages = {old: -1 if each is None else each.last_use for old, each in known.items()}
        graphs.pop(min(ages, key=ages.__getitem__), None)
        if not self._has_warned:
            self._has_warned = True
            labels = ["np.errstate", "the default device", "default_float", "types"]
            labels += map(self._name_at, range(skipped, skipped + len(key)))
            pairs = zip(labels, key, max(ages, key=ages.__getitem__), strict=False)
            differences = (_difference(*pair) for pair in pairs if pair[1] != pair[2])
            engine.warn(
                f"{self._name} has met more than {MAX_SIGNATURES} signatures, so it keeps being "
                f"compiled again. This time {next(differences, 'it had more or fewer arguments')}. "
                "Pass positions as integer arrays, and round sizes up to a few.",
                RuntimeWarning,
            )


def _difference(name: str, now: Any, before: Any) -> str:
    if isinstance(now, tuple) and len(now) == 2 and isinstance(now[0], str):
        name = now[0]  # A keyword argument.
    while isinstance(now, tuple) and isinstance(before, tuple):
        if all(type(each) is int for each in now):
            break  # A shape, or strides.
        pairs = (pair for pair in zip(now, before, strict=False) if pair[0] != pair[1])
        now, before = next(pairs, (f"{len(now)} parts", len(before)))
    return f"{name} had {now}, where it last had {before}"


def _shared_chunks(closed_over: Mapping[Any, Any], arguments: Arguments) -> set[Any]:
    """Those that the function would meet under two names."""
    shared = closed_over.keys() & arguments.chunks.keys()
    seen = {*arguments.chunks} if arguments.frozen else shared
    for each in arguments.frozen:
        own = each._summarised()[1].keys()
        shared |= (own & seen) | (own & closed_over.keys())
        if each is not arguments.frozen[-1]:
            seen |= own
    return shared


def _require_same(graph: Graph, again: Graph | None) -> None:
    found = [] if again is None else again.outline()
    for before, now in itertools.zip_longest(graph.outline(), found):
        if before != now:
            name, line, _ = now or before
            raise engine.AarrayError(
                f"compile: {graph.name} made other steps than it did for the same signature "
                f"before, starting with {name} at {line}. It depends on Python state that changes. "
                "Pass that as an argument, or keep it in an array."
            )
