"""`Cluster`."""

from __future__ import annotations

import asyncio
import contextlib
import importlib
import weakref
from collections.abc import Callable, Coroutine, Sequence
from contextvars import Context
from typing import TYPE_CHECKING, Any, Self

import anyio
import numpy as np

import aarray_engine as engine
from aarray.core import callables, dtypes, geometry, host, placement, recording, transfer
from aarray.core.chunk import Chunk
from aarray.core.devices import as_device
from aarray.core.handle import array_of
from aarray.distributed.inputs import Cache, Claim, InputCopy
from aarray.distributed.link import Call, Link, require_rows
from aarray.distributed.results import Collect
from aarray.ops import custom

if TYPE_CHECKING:
    from distributed import Client

    from aarray.array import Array
    from aarray.core.types import ArrayLike, DTypeLike, ShapeLike

_TICK_SECONDS = 0.25
_EXIT_POLL_SECONDS = 0.01
#: A larger function travels as data does, since the scheduler keeps and unpickles each task.
_MAX_INLINE_FUNCTION = 100_000


class Cluster:
    """A connection to a Dask cluster, which runs your functions as operators.

    Enter it once, with ``async with`` under asyncio. Leaving the block waits for the calls whose
    results can still be reached. If an exception leaves it, those results fail instead.

    Parameters
    ----------
    address_or_client : str or distributed.Client, optional
        A scheduler's address, or a client made on this loop with ``asynchronous=True``, which
        stays open afterwards. Use a client for TLS and Dask's other settings. By default, worker
        processes start on loopback, with no dashboard, and stop with the block. Dask then leaves
        ``OMP_NUM_THREADS=1`` and the like in this process's environment.

    Raises
    ------
    ImportError
        On entry, without the ``distributed`` extra.

    Notes
    -----
    An input is sent once for each variable, version and view. It then takes memory on the cluster,
    and here too in case its worker dies. Both copies go when the array is written to or freed and
    its calls have ended, or when the block ends. The views of one array keep at most four times
    its size, and the least recently used go first.
    """

    def __init__(self, address_or_client: str | Client | None = None, /) -> None:
        self._target = address_or_client
        self._was_entered = False
        self._link: Link | None = None
        self._cache = Cache()
        self._closing = contextlib.AsyncExitStack()
        self._unfinished: weakref.WeakSet[_Start] = weakref.WeakSet()

    async def __aenter__(self) -> Self:
        loop = engine.running_loop()
        if not isinstance(loop, asyncio.AbstractEventLoop):
            raise engine.AarrayError("Cluster needs asyncio, as Dask's client does")
        if self._was_entered:
            raise RuntimeError("Cluster: it can be entered only once. Make a new one.")
        self._was_entered, self._loop = True, loop
        try:
            link = Link(await _connect(self._target, self._closing))
        except BaseException:
            await self._close()
            raise
        self._closing.callback(self._cache.clear)
        self._closing.push_async_callback(link.close)
        self._closing.callback(loop.create_task(self._tend(link), context=Context()).cancel)
        self._link = link
        return self

    async def __aexit__(self, kind: object, *_: object) -> None:
        """Wait for the calls that are still wanted, or after an exception fail them."""
        self._link = None
        try:
            # Awaiting them would keep them wanted, and count their failures as seen.
            while kind is None and self._unfinished:
                await asyncio.sleep(_EXIT_POLL_SECONDS)
        finally:
            await self._close()

    async def _close(self) -> None:
        with anyio.CancelScope(shield=True):  # anyio cancels clean-up too.
            await self._closing.aclose()

    def apply(
        self,
        fn: Callable[..., Any],
        /,
        *arrays: ArrayLike,
        shape: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        grad: Callable[..., Any] | None = None,
    ) -> Array:
        """Run a function on a Dask worker, as `aarray.apply` does on a local one.

        The inputs are copied in call order, and from then on the call holds no lock and no local
        worker. It counts towards the backlog until it ends. When nobody can reach the result, its
        Dask tasks are cancelled, unless they have started.

        Parameters
        ----------
        fn : callable
            A plain function, which gets read-only, dense NumPy arrays. It is pickled at each call,
            and runs again if its worker dies, so it should have no side effects.
        *arrays : array_like
            Its arguments.
        shape, dtype : optional
            Those of the result, which are checked. Without them, await the result before you give
            it to a local operator.
        grad : callable, optional
            As for `aarray.apply`. It runs locally. Without it, a gradient is an error.

        Returns
        -------
        Array
            On the device that `aarray.apply` would choose. It fails with any exception of `fn`,
            whose note has the worker's traceback.

        Raises
        ------
        TypeError
            At the call, if `fn` cannot be pickled.
        DeadlockError
            If the cluster's event loop blocks for the result. Other threads may block.
        ConnectionError
            At the wait, if the scheduler is lost.
        AarrayError
            At the wait, once the call has lost its worker five times. Dask may give up earlier,
            with its ``KilledWorker``.

        Notes
        -----
        `fn` runs under the caller's ``np.errstate``. The handler of a "call" or "log" mode stays in
        your process, and hears of each kind of problem once, after `fn` has returned.
        """
        return self._submit("apply", fn, arrays, shape, dtype, grad)

    def map_rows(
        self,
        fn: Callable[..., Any],
        x: ArrayLike,
        /,
        *shared: ArrayLike,
        shape: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        grad: Callable[..., Any] | None = None,
    ) -> Array:
        """Run a function on blocks of rows, one for each worker's thread, and join the results.

        In other ways it is like `apply`. The blocks are sent apart from the whole array, and are
        sent again if the number of threads changes.

        Parameters
        ----------
        fn : callable
            It is called as ``fn(block, *shared)``, and must return one row for each row.
        x : array_like
            The array to split along its first axis.
        *shared : array_like
            Arrays that every call gets whole, such as weights.
        shape, dtype, grad : optional
            As for `apply`. They are about the whole result.
        """
        return self._submit("map_rows", fn, (x, *shared), shape, dtype, grad)

    def _submit(
        self, method: str, fn: Any, arrays: Sequence[Any], shape: Any, dtype: Any, grad: Any
    ) -> Array:
        name, link, by_rows = f"cluster.{method}", self._link, method == "map_rows"
        if link is None:
            raise RuntimeError(f"{name}: the cluster is not open. Call this inside `async with`.")
        callables.require_plain(name, "fn", fn)
        if grad is not None:
            callables.require_plain(name, "grad", grad)
        shape = None if shape is None else geometry.as_shape(name, shape)
        dtype = None if dtype is None else dtypes.as_dtype(dtype, name, any_order=True)
        inputs = placement.together(name, [host.as_array(name, x) for x in arrays])
        if by_rows and (given := inputs[0]._shape) is not None:
            require_rows(name, given)
            if shape is not None and shape[:1] != given[:1]:
                raise ValueError(f"{name}: x has {given[0]} rows, but shape is {shape}")
        device = inputs[0].device.results if inputs else as_device(None, name)
        function = _pickled(name, fn)
        label = getattr(fn, "__name__", type(fn).__name__)
        name = f"{name}({label})"
        with engine.admitted(name), recording.using(None):
            claims = self._cache.claim(name, inputs)
            call = Call(name, function, np.geterr(), [copy for copy, _ in claims], by_rows)
            start = _Start(link, call, claims)
            self._unfinished.add(start)
            # It has no elements, and is ready when the results have come back.
            arrival = array_of(Chunk((0,), np.dtype(bool), as_device("cpu", name)))
            arrival._keep_alive = engine.keep_alive(arrival._chunk)
            engine.delegate(name, start, self._loop, call.inputs, arrival._chunk)
            collect = Collect(call, f"{label} on the cluster")
            result = custom.apply(collect, arrival, shape=shape, dtype=dtype)
            if device != result.device:
                result = transfer.moved(name, result, device)
        op = custom.APPLY if grad is None else custom.APPLY_WITH_GRAD
        return recording.derived(op, inputs, {"grad": grad}, result)

    async def _tend(self, link: Link) -> None:
        """Nothing announces a write to an array, or that the client has lost its scheduler."""
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            link.check()
            self._cache.sweep()


class _Start:
    """Lives for as long as its call is wanted and unfinished, and keeps the inputs wanted."""

    def __init__(self, link: Link, call: Call, claims: Sequence[Claim]) -> None:
        self._link, self._call, self._claims = link, call, claims

    def __call__(self) -> Coroutine[Any, Any, None]:
        return self._link.run(self._call)


async def _connect(target: Any, stack: contextlib.AsyncExitStack) -> Any:
    try:
        dask = await asyncio.to_thread(importlib.import_module, "distributed")  # It is slow.
    except ImportError as error:
        raise ImportError("Cluster needs Dask: pip install 'aarray[distributed]'") from error
    if isinstance(target, dask.Client):
        if not target.asynchronous:
            raise ValueError("Cluster: the client must be made on this loop with asynchronous=True")
        await target
        if target.status != "running":
            raise ValueError(f"Cluster: the client is {target.status}")
        return target
    if target is None:
        local = dask.LocalCluster(
            host="127.0.0.1",
            asynchronous=True,
            # Dask serves health checks even with no dashboard, by default on a fixed port.
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address="127.0.0.1:0",  # Or older versions listen on every interface.
        )
        # Dask cannot close a cluster whose start was cancelled.
        starting = asyncio.ensure_future(local.__aenter__())
        stack.push_async_callback(_stop, starting)
        target = await asyncio.shield(starting)
    elif not isinstance(target, str):
        raise TypeError(f"Cluster: expected an address or a distributed.Client, not {target!r}")
    client = dask.Client(target, asynchronous=True, set_as_default=False)
    stack.push_async_callback(client.close)
    return await client


async def _stop(starting: asyncio.Future[Any]) -> None:
    """Close a local cluster once it has started. One that failed to has closed itself."""
    await asyncio.wait([starting])
    if not starting.cancelled() and starting.exception() is None:
        await starting.result().close()


def _pickled(name: str, fn: object) -> bytes | InputCopy:
    import cloudpickle

    try:
        data: bytes = cloudpickle.dumps(fn)
    except Exception as error:
        raise TypeError(f"{name}: cannot pickle {fn!r} to send it: {error}") from error
    host.warn_of_copy(name, len(data), "Pass what the function holds as arrays, each sent once.")
    return data if len(data) <= _MAX_INLINE_FUNCTION else InputCopy(np.frombuffer(data, np.uint8))
