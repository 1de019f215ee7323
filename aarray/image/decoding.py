"""`decode`: its checks at the call, and its kernel."""

from __future__ import annotations

import io
import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from aarray.core import dispatch, dtypes, geometry, host, transfer
from aarray.core.devices import Backend, Buffer, as_device
from aarray.core.dtypes import DType
from aarray.core.geometry import Shape
from aarray.core.handle import is_array
from aarray.core.operators import Op
from aarray.image.framing import Framing, as_framing
from aarray.ops.elementwise import copying

if TYPE_CHECKING:
    import numpy.typing as npt

    from aarray.array import Array
    from aarray.core.types import ArrayLike, DTypeLike

_UINT8, _FLOAT32 = np.dtype(np.uint8), np.dtype(np.float32)


def decode(
    data: bytes | bytearray | memoryview | str | os.PathLike[str] | Array | npt.NDArray[np.uint8],
    *,
    resize: int | Sequence[int] | None = None,
    crop: int | Sequence[int] | None = None,
    channels: int = 3,
    mean: ArrayLike | None = None,
    std: ArrayLike | None = None,
    order: Literal["CHW", "HWC"] = "CHW",
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """Decode a JPEG, PNG, WebP, GIF, BMP, TIFF or AVIF picture on a worker.

    The picture is turned upright, converted to the wanted channels, resized, cropped and
    normalised, in that order. It needs Pillow, which the ``image`` extra installs.

    Parameters
    ----------
    data : bytes, path or array
        A file's bytes, which may also be a ``bytearray``, a ``memoryview`` or a uint8 array of one
        axis. Or its path, which a worker opens, so the file must stay until the result is ready.
    resize : int or (height, width), optional
        The new length of the short side, or the new size. Resizing is bicubic, with antialiasing.
    crop : int, (height, width) or (x0, y0, x1, y1), optional
        The size to keep around the centre, or a box, which leaves out column x1 and row y1.
    channels : {1, 3, 4}
        Grey, RGB or RGBA.
    mean, std : array_like, optional
        The result is ``(pixel - mean) / std``, **on the scale of 0 to 255**, so multiply
        torchvision's figures by 255. Each is a number, one value for each channel, a
        (height, width) array, or three axes in the result's order. No gradient reaches them.
    order : {"CHW", "HWC"}
        Whether the channels are the first axis or the last.
    dtype : dtype, optional
        By default that of `out`, or else uint8, or float32 with `mean` or `std`. It never
        rescales: for values from 0 to 1, pass ``std=255``.
    out : Array, optional
        An array or view of the result's shape, which is written and returned.

    Returns
    -------
    Array
        Its shape is known at the call if `crop`, `out` or a `resize` of two sides fixes it.
        Otherwise await it before reading its shape. It is on the device of `out`, or else of `data`
        if that is an `Array`, or else on `default_device`. For a GPU the picture is decoded on the
        host and then uploaded.

    Raises
    ------
    FormatError
        At the wait, if the data is empty, truncated, damaged or in another format, or the picture
        has more than ``max_pixels`` (see `configure`). With `out`, all of its base then fails.
    OSError
        At the wait, if the file cannot be opened.
    ValueError
        If an option is invalid, or `crop` does not fit, since nothing is padded. Where that depends
        on the picture, it is raised at the wait.

    Notes
    -----
    Formats are recognised by their content, and Pillow's other formats are refused.

    - An EXIF orientation is applied. EXIF that cannot be read is ignored.
    - Transparent pixels are laid over white, where Pillow's ``convert("RGB")`` would show the
      colour under them. ``channels=4`` keeps the alpha.
    - Samples of 16 bits give their high byte. A TIFF of signed, 32-bit or floating samples is
      refused, since nothing says which value is white.
    - Pillow converts CMYK, palette and grey pictures. Colour profiles are not applied, and a PNG's
      very large profile or text is skipped.
    - An animation, or a TIFF of several pages, gives its first frame.
    - A JPEG with no end marker is decoded if it has all its pixels, which takes four times as long.

    Sizes round as in torchvision's ``Resize`` and ``CenterCrop``, which timm uses. The pixels are
    those of Pillow's ``resize`` on the whole picture, with two exceptions that bound the cost.
    Where resizing the whole would pass through more than twice the pixels of the picture and the
    result, and a million more, only the part that the crop keeps is resized. A few pixels may then
    differ by a level or two. And a very tall picture that `resize` makes short and wide is
    shortened first, which can change how sharp edges are clipped.
    """
    read = _reader()
    framing = as_framing(resize, crop)
    channels = geometry.as_integer("decode", "channels", channels)
    if channels not in (1, 3, 4):
        raise ValueError(f"decode: channels must be 1, 3 or 4, not {channels}")
    if order not in ("CHW", "HWC"):
        raise ValueError(f"decode: order must be 'CHW' or 'HWC', not {order!r}")
    size = framing.size() if out is None else _slot_size(out, framing, channels, order)
    dtype = _result_dtype(dtype, out, is_normalised=mean is not None or std is not None)
    statistics = {
        argument: _statistic(argument, value, size, channels, order, dtype)
        for argument, value in (("mean", mean), ("std", std))
        if value is not None
    }
    # The working directory may change before a worker opens the file.
    path = Path(os.fsdecode(data)).absolute() if isinstance(data, str | os.PathLike) else None
    inputs = [*statistics.values(), *([] if path else [_encoded(data)])]
    shape = None if size is None else _shape(size, channels, order)
    parameters = {
        "read": read,
        "path": path,
        "framing": framing,
        "channels": channels,
        "order": order,
        "statistics": tuple(statistics),
        "shape": shape,
        "dtype": dtype,
    }
    inputs = [transfer.on_host("decode", x) for x in inputs]
    device = data.device.results if is_array(data) else as_device(None, "decode")
    place = device if device.gpu is None else as_device("cpu", "decode")
    # Writing straight to `out` would hold its batch's variable while decoding.
    picture = dispatch.call(DECODE, inputs, shape, dtype, parameters, device=place, work=math.inf)
    if out is not None:
        return copying.store("decode", out, picture)
    return picture if device is place else transfer.moved("decode", picture, device)


def _decode(
    backend: Backend,
    *inputs: Buffer,
    read: Callable[..., Buffer],
    path: Path | None,
    framing: Framing,
    channels: int,
    order: str,
    statistics: Sequence[str],
    shape: Shape | None,
    dtype: DType,
) -> Buffer:
    if path is None:
        _require_vector(inputs[-1].shape, inputs[-1].dtype)
    with io.BytesIO(inputs[-1].tobytes()) if path is None else path.open("rb") as file:
        pixels = read(file, "the data" if path is None else repr(str(path)), channels, framing)
    size = pixels.shape[:2]
    if order == "CHW":
        pixels = pixels.transpose(2, 0, 1)
    if shape not in (None, pixels.shape):
        raise ValueError(f"decode: the picture has shape {pixels.shape}, but out has {shape}")
    result = backend.empty(pixels.shape, _working_dtype(dtype) if statistics else dtype)
    result[...] = pixels
    for argument, values in zip(statistics, inputs, strict=False):
        values = values.reshape(_aligned(argument, values.shape, size, channels, order))
        step = backend.xp.subtract if argument == "mean" else backend.xp.divide
        step(result, values, out=result, dtype=result.dtype)
    return result


DECODE = Op("decode", _decode, grad="subtract the mean and divide by the deviation afterwards")


def _reader() -> Callable[..., Buffer]:
    try:
        from aarray.image.pillow import pixels
    except ImportError as error:
        raise ImportError("decode needs Pillow: pip install 'aarray[image]'") from error
    return pixels


def _encoded(data: Any) -> Array:
    """An array, so that the bytes count towards the backlog's limits."""
    if isinstance(data, bytes):  # They cannot change, so they need no copy.
        return host.wrapped("decode", np.frombuffer(data, _UINT8), as_device("cpu", "decode"))
    if isinstance(data, bytearray | memoryview):
        data = np.asarray(data)
    if not is_array(data) and not isinstance(data, np.ndarray):
        raise TypeError(
            f"decode: data must be bytes, a path or a uint8 array, not {type(data).__name__}"
        )
    encoded = data if is_array(data) else host.on_cpu("decode", data, None)
    if encoded._shape is not None and encoded._dtype is not None:
        _require_vector(encoded.shape, encoded.dtype)
    return encoded


def _require_vector(shape: Shape, dtype: DType) -> None:
    if dtype != _UINT8:
        raise TypeError(f"decode: data must have dtype uint8, not {dtype}")
    if len(shape) != 1:
        raise ValueError(f"decode: data must be a file's bytes along one axis, not shape {shape}")


def _shape(size: Shape, channels: int, order: str) -> Shape:
    return (channels, *size) if order == "CHW" else (*size, channels)


def _slot_size(out: object, framing: Framing, channels: int, order: str) -> Shape:
    if not is_array(out):
        raise TypeError(f"decode: out must be an Array, not {type(out).__name__}")
    out._require_writable("decode")
    size = framing.size() or (out.shape[1:] if order == "CHW" else out.shape[:-1])
    if len(size) != 2 or out.shape != _shape(size, channels, order):
        wanted = ", ".join(map(str, _shape(framing.size() or _ANY_SIZE, channels, order)))
        raise ValueError(f"decode: the result has shape ({wanted}), but out has {out.shape}")
    return size


_ANY_SIZE: Any = ("height", "width")


def _result_dtype(asked: Any, out: Array | None, is_normalised: bool) -> DType:
    if asked is not None:
        dtype = dtypes.as_dtype(asked, "decode")
        if out is not None and out.dtype != dtype:
            raise TypeError(f"decode: dtype is {dtype}, but out has {out.dtype}")
    else:
        dtype = out.dtype if out is not None else _FLOAT32 if is_normalised else _UINT8
    kind = dtypes.kind(dtype)
    if is_normalised and kind != "f":
        raise TypeError(f"decode: mean and std need a floating result, not {dtype}")
    if kind not in "iuf" or dtype == np.int8:
        raise TypeError(f"decode: the result needs a real dtype that holds 0 to 255, not {dtype}")
    return dtype


def _working_dtype(dtype: DType) -> DType:
    return _FLOAT32 if dtypes.is_half(dtype) else dtype


def _statistic(
    argument: str, value: Any, size: Shape | None, channels: int, order: str, dtype: DType
) -> Array:
    if not is_array(value):
        given, value = value, host.on_cpu("decode", value, None, _working_dtype(dtype))
        if argument == "std" and not np.asarray(given).all():
            raise ValueError("decode: std must not be zero")
    array: Array = value
    dtypes.require_kind("decode", array.dtype, "iuf")
    _aligned(argument, array.shape, size, channels, order)
    return array


def _aligned(argument: str, given: Shape, size: Shape | None, channels: int, order: str) -> Shape:
    """The shape in which a mean or deviation broadcasts over the result."""
    aligned = given
    if len(given) < 2:
        aligned = _shape((1, 1), math.prod(given), order)
    elif len(given) == 2:
        aligned = _shape(given, 1, order)
    wanted = _shape(size or (aligned[1:] if order == "CHW" else aligned[:-1]), channels, order)
    if len(aligned) != 3 or any(a not in (1, b) for a, b in zip(aligned, wanted, strict=True)):
        result = f"shape {_shape(size, channels, order)}" if size else f"{channels} channels"
        raise ValueError(
            f"decode: {argument} has shape {given}, which is neither per channel nor per pixel "
            f"for a result of {result} in the order {order}"
        )
    return aligned
