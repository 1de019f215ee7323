"""The errors that concern arrays."""

from aarray_engine import AarrayError


class DeviceError(AarrayError):
    """A device is unknown or unavailable, or operands are on devices that do not mix.

    aarray does not copy an array between the CPU and a GPU to make a call work: use
    `Array.to_device`. It is also raised when an array on "cpu_shared" cannot be received.
    """


class FormatError(AarrayError, ValueError):
    """A file, a picture or the parts of a sparse array break a rule of their format.

    The message says what is wrong, and where. It is also a `ValueError`.
    """


class StorageFallbackWarning(UserWarning):
    """An operation has no sparse kernel, and works on a dense copy.

    The result is right, but the copy may be large. ``x.tostype("default")`` makes it in the open.
    """
