"""What all optimisers share. A step computes new values beside the old, then writes them all."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np

import aarray as aa
import aarray_engine as engine
from aarray import sparse
from aarray.core import dtypes, host, mappings, placement, recording
from aarray.core.capture import RuntimeScalar
from aarray.core.dtypes import FLOAT64, INT64, DType
from aarray.core.errors import StorageFallbackWarning
from aarray.core.handle import is_array
from aarray.ops import composing, creation
from aarray.ops.elementwise import copying
from aarray.ops.shape import views
from aarray.optim import rows
from aarray.sparse.parts import DENSE, ROW_SPARSE

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike

Parameters: TypeAlias = "Iterable[Array] | Mapping[str, Array]"
Gradients: TypeAlias = "Iterable[ArrayLike | None] | Mapping[str, ArrayLike | None]"

_PREFIX = "optimizer."
_MASTER = "master"


class Optimizer:
    """A subclass names its moments, and supplies `_factors` and `_update`."""

    # So that setting an option, which a compiled step would not see, is an error.
    __slots__ = (
        "__weakref__",
        "_by_name",
        "_is_lazy",
        "_lock",
        "_lr",
        "_names",
        "_params",
        "_state",
        "_steps",
    )

    def __init__(self, params: Parameters, lr: float, moments: Sequence[str], lazy: bool) -> None:
        call = type(self).__name__
        if is_array(params):
            raise TypeError(f"{call}: takes a list or a dict of arrays, as in {call}([w])")
        self._by_name = mappings.is_by_name(params)
        named: dict[Any, Any] = dict(params if mappings.is_by_name(params) else enumerate(params))
        _check_parameters(call, named)
        self._names, self._params, self._is_lazy = [*named], [*named.values()], lazy
        self._lock = threading.RLock()
        device = self._params[0].device.results
        with engine.admitted(call):
            self._lr = creation.full((), non_negative(call, "lr", lr), FLOAT64, device=device)
            self._steps = creation.zeros(len(named), INT64, device=device)
            self._state: list[dict[str, Array]] = [
                {
                    kind: creation.zeros(x.shape, dtypes.accumulator(x.dtype), device=device)
                    for kind in ([_MASTER, *moments] if dtypes.is_half(x.dtype) else moments)
                }
                for x in self._params
            ]

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            f"{type(self).__name__} cannot be pickled or copied. Make another, and give this one's "
            "state_dict() to its load_state_dict."
        )

    def _factors(self, steps: Array) -> list[Array]:
        """The numbers that `_update` needs, given which step this is for each parameter.

        Each is 0-d, or has an element for each parameter. All are float64.
        """
        raise NotImplementedError

    def _update(self, xp: Any, factors: Sequence[Any], g: Any, w: Any, *moments: Any) -> list[Any]:
        """The new `w` and moments. All are real: arrays, or a device's buffers with its `xp`."""
        raise NotImplementedError

    @property
    def lr(self) -> Array:
        """The learning rate, as a 0-d array.

        Set it to a number or an array. That is a write, which later steps see, compiled ones too.
        """
        return self._lr

    @lr.setter
    def lr(self, rate: ArrayLike) -> None:
        if not is_array(rate) and type(rate) is not RuntimeScalar:
            rate = non_negative(type(self).__name__, "lr", rate)
        copying.assign_whole([self._lr], [rate])

    def step(self, grads: Gradients | None = None) -> engine.Task[None]:
        """Update the parameters, their moments and their step counts, all as one write.

        So readers never see half a step. Later reads wait for the step, and therefore for its
        gradients: in a server, await the gradients first. The new values are computed beside the
        old, so a step needs as much memory again as the parameters and moments take.

        Parameters
        ----------
        grads
            A gradient for each parameter, in a list or by name as the parameters were given. One
            that is None leaves its parameter and that one's state alone. By default they are each
            parameter's `Array.grad`, even one that the last backward pass did not reach.

        Returns
        -------
        Task
            Ends when the step is written. If a gradient has failed, it raises, and nothing changes.
            A NaN is no failure, unless `clip_grad_norm` is asked to make it one.

        Raises
        ------
        ValueError, TypeError, DeviceError
            At the call, if the gradients do not fit the parameters.

        Notes
        -----
        Tasks and threads may share an optimiser, and no step is lost. A write of another kind,
        which another thread makes to a parameter during this call, may be lost.

        A row_sparse gradient gives the result that the dense one would. For `SGD` without momentum
        or weight decay, that costs only its rows. Otherwise every row moves, and the step issues a
        `StorageFallbackWarning`. With ``lazy=True`` only the gradient's rows and their moments
        change, as in PyTorch's ``SparseAdam``. A csr gradient is made dense.
        """
        with engine.admitted("step"), recording.using(None):
            gradients = self._gradients(grads)
            # Or two threads could start from the same values, and one step would be lost.
            with self._lock:
                return self._step(gradients)

    def _step(self, gradients: Sequence[Array | None]) -> engine.Task[None]:
        steps = self._steps + 1
        exact = self._factors(composing.cast(steps, FLOAT64))
        rounded: dict[DType, list[Array]] = {}
        if any(g is None for g in gradients):
            steps = self._steps + np.array([g is not None for g in gradients])
        targets, sources, by_rows = [self._steps], [steps], []
        for at, (x, g) in enumerate(zip(self._params, gradients, strict=True)):
            if g is None:
                continue
            real = dtypes.real_part(dtypes.accumulator(x.dtype))
            if real not in rounded:
                rounded[real] = [composing.cast(each, real) for each in exact]
            factors = [each[at, ...] if each.ndim else each for each in rounded[real]]
            arrays = [x, *self._state[at].values()]
            if g.stype == ROW_SPARSE:
                by_rows.append(rows.Update(self._new_values, factors, g, arrays))
            else:
                targets += arrays
                sources += self._new_values(aa, factors, g, arrays)
        if by_rows:
            return rows.assign(targets, sources, by_rows)
        return copying.assign_whole(targets, sources)

    def _new_values(self, xp: Any, factors: Sequence[Any], g: Any, old: Sequence[Any]) -> list[Any]:
        """For a parameter and its state, in that order."""
        w, *state = old
        g = g.astype(dtypes.accumulator(w.dtype), copy=False)
        update = partial(self._update, xp, factors)
        if dtypes.is_half(w.dtype):
            master, *moments = state
            # They differ at the first step, and after anything else has written the parameter.
            rounded, wide = master.astype(w.dtype).astype(g.dtype), w.astype(g.dtype)
            new = update(g, xp.where(rounded == wide, master, wide), *moments)
            return [new[0].astype(w.dtype), *new]
        if w.dtype.kind == "c":
            real, imag = (update(*map(part, (g, *old))) for part in (xp.real, xp.imag))
            return [a + 1j * b for a, b in zip(real, imag, strict=True)]
        return update(g, *old)

    def _gradients(self, grads: Any) -> list[Array | None]:
        """One for each parameter, which is row_sparse only if just its rows are to change."""
        if grads is None:
            given = [x.grad for x in self._params]
            if all(g is None for g in given):
                raise ValueError(
                    "step: no parameter has a .grad. Pass the gradients from autograd.grad, or "
                    "call attach_grad() before backward()."
                )
        elif callable(grads):
            raise TypeError("step: takes gradients, and no closure. Compute them before the call.")
        elif self._by_name and mappings.is_by_name(grads):
            given = mappings.values_for("step", "the gradients", self._names, grads)
        elif self._by_name or isinstance(grads, Mapping | np.ndarray) or is_array(grads):
            form = "dict" if self._by_name else "list"
            raise TypeError(
                f"step: the parameters came in a {form}, so the gradients must too, and not as "
                f"{type(grads).__name__}"
            )
        elif len(given := list(grads)) != len(self._params):
            raise ValueError(f"step: got {len(given)} gradients for {len(self._params)} parameters")
        return [
            None if g is None else self._gradient(name, x, g)
            for name, x, g in zip(self._names, self._params, given, strict=True)
        ]

    def _gradient(self, name: object, x: Array, given: Any) -> Array:
        call = f"step, for parameter {name!r}"
        g = host.as_arrays(call, [x, given])[0][1]
        if g.shape != x.shape:
            raise ValueError(f"{call}: the gradient has shape {g.shape}, and not {x.shape}")
        dtypes.require_same_kind_cast(call, g.dtype, x.dtype)
        placed: Sequence[Array] = placement.together(call, [g], x.device)
        (g,) = placed
        if g.stype == DENSE or (g.stype == ROW_SPARSE and self._is_lazy):
            return g
        if g.stype == ROW_SPARSE:
            engine.warn(
                f"{call}: momentum and weight decay move every row, so the step makes a dense copy "
                "of the row_sparse gradient. To update only its rows, make the optimiser with "
                'lazy=True. If dense is what you want, call tostype("default") first.',
                StorageFallbackWarning,
            )
        return g.tostype(DENSE)

    def zero_grad(self, set_to_none: bool = True) -> engine.Task[None]:
        """Write zeros to each parameter's `grad`, as ``attach_grad("add")`` needs between steps.

        Parameters
        ----------
        set_to_none
            Accepted as in PyTorch. An attached `grad` is never None, so it gets zeros either way.
        """
        grads = [g for x in self._params if (g := x.grad) is not None]
        with engine.admitted("zero_grad"):
            return copying.assign_whole(grads, [*map(_zeros_for, grads)])

    def state_dict(self) -> dict[str, Array]:
        """The rate, and each parameter's step count and moments, in a dict that `save` takes.

        They are the optimiser's own arrays, and not copies. Every name starts with "optimizer.", so
        one file can hold the parameters too. The options other than `lr` are not among them, so
        make the optimiser that resumes with the same ones.

        Examples
        --------
        >>> params = {"w": aa.zeros(3)}
        >>> adam = aa.optim.AdamW(params)
        >>> await adam.step({"w": aa.ones(3)})
        >>> await aa.save("checkpoint.npz", params | adam.state_dict())
        >>> saved = await aa.load("checkpoint.npz")
        >>> resumed = aa.optim.AdamW({"w": saved["w"]})
        >>> await resumed.load_state_dict(saved)
        >>> await resumed.state_dict()["optimizer.step.w"].item()
        1
        """
        state = {f"{_PREFIX}lr": self._lr}
        for at, name in enumerate(self._names):
            own = {"step": self._steps[at, ...], **self._state[at]}
            state |= {f"{_PREFIX}{kind}.{name}": x for kind, x in own.items()}
        return state

    def load_state_dict(self, state: Mapping[str, ArrayLike]) -> engine.Task[None]:
        """Copy in what `state_dict` gave, from any device: all as one write, or none.

        Parameters
        ----------
        state
            Names that do not start with "optimizer." are ignored.

        Raises
        ------
        ValueError
            If its names or shapes are not those of this optimiser's state.
        """
        call, targets = "load_state_dict", self.state_dict()
        if not isinstance(state, Mapping):
            raise TypeError(f"{call}: expected arrays by name, not {type(state).__name__}")
        own = {name: state[name] for name in state if str(name).startswith(_PREFIX)}
        given = mappings.values_for(call, "the saved arrays", targets, own)
        with engine.admitted(call), recording.using(None):
            sources = []
            for (name, target), value in zip(targets.items(), given, strict=True):
                x = value if is_array(value) else host.on_cpu(call, value, None, FLOAT64)
                if x.shape != target.shape:
                    raise ValueError(f"{call}: {name!r} has shape {x.shape}, not {target.shape}")
                sources.append(x.to_device(target.device))
            with self._lock:
                return copying.assign_whole(targets.values(), sources)


def non_negative(call: str, option: str, given: object) -> float:
    value = host.as_real(f"{call}'s {option}", given)
    if not 0 <= value < math.inf:
        raise ValueError(f"{call}: {option} must be finite and not negative, but it is {value}")
    return value


def _zeros_for(g: Array) -> Array | int:
    return 0 if g.stype == DENSE else sparse.zeros(g.stype, g.shape, dtype=g.dtype, device=g.device)


def _check_parameters(call: str, named: Mapping[Any, Any]) -> None:
    if not named:
        raise ValueError(f"{call}: got no parameters")
    if len({*map(str, named)}) < len(named):
        raise ValueError(f"{call}: two parameters' names are the same as text, so cannot be saved")
    for name, x in named.items():
        where = f"{call}, for parameter {name!r}"
        if isinstance(x, Mapping):
            raise TypeError(
                f"{where}: there are no parameter groups or nested dicts. Pass one flat dict, or "
                "make an optimiser for each group."
            )
        copying.require_target(where, x)
        dtypes.require_kind(where, x.dtype, "fc")
        if x.stype != DENSE:
            raise TypeError(f'{where}: it is {x.stype}, and must be dense. Use tostype("default").')
    placement.require_together(call, [*named.values()])
    # In the order of their memory, so that only those which reach each other are compared.
    spans = [(id(x._chunk), *x._geometry().bounds(), name) for name, x in named.items()]
    reaching: list[tuple[int, int, Any]] = []
    for chunk, start, stop, name in sorted(spans, key=lambda span: span[:2]):
        reaching = [each for each in reaching if each[0] == chunk and each[1] > start]
        for *_, other in reaching:
            if views.shares_memory(named[other], named[name]):
                raise ValueError(
                    f"{call}: parameters {other!r} and {name!r} share memory, so one update would "
                    "overwrite the other. Pass tied weights once."
                )
        reaching.append((chunk, stop, name))
