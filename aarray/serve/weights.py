"""`Weights`: a model's arrays, replaced all at once while requests go on."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import aarray_engine as engine
from aarray import io
from aarray.core import capture, host, quantized, recording
from aarray.core.handle import is_array
from aarray.core.quantized import QuantizedWeight
from aarray.io.loading import as_names
from aarray.ops import creation
from aarray.ops.elementwise import copying
from aarray.plan.arguments import FrozenArrays

if TYPE_CHECKING:
    from aarray.array import Array
    from aarray.core.types import ArrayLike, SupportsDLPack
    from aarray.io.loading import Readable

#: Weights by name.
Named: TypeAlias = "Mapping[str, ArrayLike | SupportsDLPack | QuantizedWeight]"

_MAX_LISTED = 10


class Snapshot(FrozenArrays):
    """A read-only mapping of one generation's arrays. `Weights.snapshot` gives one.

    Parameters
    ----------
    arrays
        The arrays, by name.
    generation
        How many reloads came before them.
    """

    __slots__ = ("_generation",)

    def __init__(self, arrays: dict[str, Array], generation: int) -> None:
        super().__init__(arrays)
        self._generation = generation

    @property
    def generation(self) -> int:
        """How many reloads came before these arrays."""
        capture.refuse("reading a snapshot's generation", "Read it outside.")
        return self._generation

    def __repr__(self) -> str:
        return f"<generation {self._generation} of {len(self)} weights>"


class Weights:
    """A model's arrays by name, which can be replaced all at once while requests go on.

    Each request takes a `snapshot`. A reload replaces the arrays, and never writes to them.

    Parameters
    ----------
    arrays : mapping
        The first generation. aarray's arrays and quantised weights are held with no copy, so a
        write to one that you keep shows in that generation. Those of other libraries, such as a
        PyTorch module's ``state_dict()``, are copied.

    Raises
    ------
    TypeError
        If `arrays` is not a mapping from strings to arrays.

    Examples
    --------
    >>> weights = aa.serve.Weights({"w": aa.zeros(2)})
    >>> before = weights.snapshot()
    >>> await aa.save("model.safetensors", {"w": aa.ones(2)})
    >>> await weights.reload("model.safetensors")
    1
    >>> await before["w"].tolist(), await weights.snapshot()["w"].tolist()
    ([0.0, 0.0], [1.0, 1.0])
    """

    def __init__(self, arrays: Named) -> None:
        if not isinstance(arrays, Mapping):
            raise TypeError(f"Weights: expected arrays by name, not {type(arrays).__name__}")
        arrays = dict(arrays)
        #: By the names that a file has, where a `QuantizedWeight` is two arrays.
        self._arrays = _as_arrays("Weights", quantized.split("Weights", arrays))
        self._current = Snapshot(_joined_like(arrays, self._arrays), 0)
        self._turn = engine.Var()  # Puts reloads in call order.

    @property
    def generation(self) -> int:
        """How many reloads have swapped the arrays."""
        return self._current.generation

    def snapshot(self) -> Snapshot:
        """A read-only mapping of the present arrays, with no copy. Take one for each request.

        It stays the same across any number of awaits and reloads, and has a ``generation`` of its
        own. An old generation is freed when its last snapshot has gone and the work that reads it
        has ended. Pass a snapshot to a compiled function as an argument.
        """
        capture.refuse("taking a snapshot", "Take it outside, and pass it as an argument.")
        return self._current

    def reload(
        self, source: Readable | Named, *, names: Iterable[str] | None = None
    ) -> engine.Task[int]:
        """Swap in new arrays, all or none.

        Each gets the device and the layout of the one that it replaces, or is row-major if that
        is a view. The swap comes once all are computed, so no request waits for it. Reloads swap
        in call order, and cancelling the wait does not stop one. A `nn.QuantizedWeight` reloads
        from the two arrays that `save` writes for it.

        Parameters
        ----------
        source : path, bytes, file or mapping
            What `load` takes, which includes a sharded checkpoint's index or folder. Or a
            mapping, whose arrays are copied as of this call.
        names : iterable of str, optional
            The members to take, if `source` has others too.

        Returns
        -------
        Task
            It gives the new generation, once snapshots have the new arrays.

        Raises
        ------
        ValueError
            If the names, shapes, dtypes or storage types are not those of the present arrays.
            For a file it is raised at the wait, as the errors of `load` are.
        """
        wanted = None if names is None else as_names("reload", names)
        with engine.admitted("reload"):
            if isinstance(source, Mapping):
                # Once, since a lazy mapping may give another view at each look-up.
                taken = {name: source[name] for name in source if wanted is None or name in wanted}
                loading = engine.completed(recording.paused(self._copies, taken))
            else:
                loading = io.load(source, "cpu", names=wanted)
            # A plain function would block the loop in serial mode, where it runs at the call.
            swap = self._swap_in_thread if engine.running_loop() is None else self._swap_on_loop
            return engine.push(partial(swap, loading), writes=[self._turn], name="reload")

    def _copies(self, source: Mapping[str, Any]) -> dict[str, Array]:
        """A trainer may go on writing to the arrays that it passed."""
        source = quantized.split("reload", source)
        arrays = _as_arrays("reload", source)
        _require_match(self._arrays, arrays)
        return {name: copying.copy(x) if x is source[name] else x for name, x in arrays.items()}

    async def _swap_on_loop(self, loading: engine.Task[Any]) -> int:
        arrays = self._placed(await loading)
        for x in arrays.values():
            await x
        return self._swap(arrays)

    def _swap_in_thread(self, loading: engine.Task[Any]) -> int:
        arrays = self._placed(loading.result())
        for x in arrays.values():
            x.wait_to_read().result()
        return self._swap(arrays)

    def _placed(self, loaded: Any) -> dict[str, Array]:
        if not isinstance(loaded, Mapping):
            raise ValueError("reload: the file's arrays have no names")
        _require_match(self._arrays, loaded)
        return {name: _stored_like(old, loaded[name]) for name, old in self._arrays.items()}

    def _swap(self, arrays: dict[str, Array]) -> int:
        self._arrays = arrays
        self._current = Snapshot(_joined_like(self._current, arrays), self.generation + 1)
        return self.generation


def _as_arrays(call: str, given: Mapping[str, Any]) -> dict[str, Array]:
    arrays = {}
    for name, value in given.items():
        if not isinstance(name, str):
            raise TypeError(f"{call}: a name must be a string, not {name!r}")
        is_foreign = not is_array(host.first_leaf(value))
        arrays[name] = (
            host.copied(f"{call} of {name!r}", value) if is_foreign else creation.asarray(value)
        )
    return arrays


def _joined_like(given: Mapping[str, Any], arrays: dict[str, Array]) -> dict[str, Any]:
    """`arrays`, with a `QuantizedWeight` wherever `given` has one."""
    joined: dict[str, Any] = dict(arrays)
    for name, old in given.items():
        if type(old) is QuantizedWeight:
            scales = joined.pop(name + quantized.SCALE_SUFFIX).reshape(-1)
            joined[name] = QuantizedWeight(arrays[name], scales, old.activations)
    return joined


def _stored_like(old: Array, new: Array) -> Array:
    """`new`, on the device and in the layout of `old`."""
    # A view reports its base's layout, and reading one that a kernel has yet to choose blocks.
    layout = None if old.is_view or old._chunk.is_undecided() else old.layout
    if layout is not None:
        return new.to_device(old.device).to_layout(layout)
    plain = new if new._chunk.planned is None else new.to_layout(None)
    return plain.to_device(old.device)


def _require_match(old: Mapping[str, Array], new: Mapping[str, Array | None]) -> None:
    problems = [f"{name!r} is unexpected" for name in new if name not in old]
    for name, x in old.items():
        if (replacement := new.get(name)) is None:
            problems.append(f"{name!r} is missing")
        elif _summary(replacement) != _summary(x):
            problems.append(f"{name!r} is {_summary(replacement)}, not {_summary(x)}")
    if len(problems) > _MAX_LISTED:
        problems[_MAX_LISTED:] = [f"and {len(problems) - _MAX_LISTED} more"]
    if problems:
        raise ValueError(f"reload: the new arrays do not fit: {'; '.join(problems)}")


def _summary(x: Array) -> str:
    return f"{x.dtype} {x.shape}" + ("" if x.stype == "default" else f" {x.stype}")
