"""The engine's exceptions and warnings."""


class AarrayError(Exception):
    """The base of every error that is particular to aarray.

    Where NumPy raises a built-in error, so does aarray. This class itself is raised when a closed
    loop, a fork or exit cuts an operation short, when a backward pass could not be right, and when
    a compiled function does something that cannot be replayed.
    """


class DeadlockError(AarrayError):
    """A wait could never end, because what it waits for is waiting for it.

    The message names the operations in the cycle. The usual causes are writing to an array inside
    your own read hold on it, and blocking a loop on work that needs that loop.
    """


class OverloadedError(AarrayError):
    """The backlog is at a hard limit, or a batch queue is full. The call submitted nothing.

    A producer avoids it with ``await aa.ready()``, and `serve.Middleware` answers it with a 503.
    `configure` sets the limits.
    """


class BlockingWarning(UserWarning):
    """A call stalled a running event loop. The message names the call and what to do instead.

    Most often a value was read before it had been computed, as by ``float(x)`` or
    ``np.asarray(x)``. Large copies and long Python lists issue it too.
    """
