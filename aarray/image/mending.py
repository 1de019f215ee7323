"""Files that every viewer shows, and that Pillow refuses for something other than their pixels."""

from __future__ import annotations

import math
import re
import struct
import zlib
from collections.abc import Iterator

_MARKER = re.compile(rb"\xff[^\x00\xff]")
_FRAMES = {0xC0, 0xC1, 0xC2}  # Baseline, extended and progressive.
_RESTARTS, _END, _SCAN, _INTERVAL = range(0xD0, 0xD8), 0xD9, 0xDA, 0xDD
#: More zeros than this at the end are taken for a download's unfilled space.
_MAX_FINAL_ZEROS = 512
#: Chunks that Pillow inflates up to a limit, and the bytes between their name and their stream.
_COMPRESSED = {
    b"iCCP": re.compile(rb"[^\0]*\0."),
    b"zTXt": re.compile(rb"[^\0]*\0."),
    b"iTXt": re.compile(rb"[^\0]*\0\x01.[^\0]*\0[^\0]*\0"),
}
#: Real files have far fewer segments or chunks, and each costs a turn of a Python loop.
_MAX_PARTS = 1 << 20
#: Real files have one or two such chunks, and each kilobyte of them may inflate to a megabyte.
_MAX_LARGE_CHUNKS = 16


def without_large_metadata(png: bytes, limit: int) -> bytes:
    """Leaves out each colour profile or text that inflates to more than `limit` bytes.

    It stops once it has inflated 16 times that, so a file that has more is still refused.
    """
    kept, start, at, allowance = [], 0, 8, _MAX_LARGE_CHUNKS * limit
    for _ in range(_MAX_PARTS):
        if at + 8 > len(png) or allowance <= 0:
            break
        length, name = struct.unpack_from(">I4s", png, at)
        end = at + length + 12
        if name in _COMPRESSED and (header := _COMPRESSED[name].match(png, at + 8, end)):
            inflater = zlib.decompressobj()
            allowance -= len(inflater.decompress(png[header.end() : end - 4], limit))
            if inflater.unconsumed_tail:
                kept.append(png[start:at])
                start = end
        at = end
    return b"".join([*kept, png[start:]])


def with_endings(jpeg: bytes) -> Iterator[bytes]:
    """Copies with an end marker, or none if a whole scan or restart interval is missing.

    libjpeg makes up the pixels that are missing before that marker. So each copy has other filler
    before it, and they decode alike only if the picture ended before the filler.
    """
    if len(jpeg) - len(jpeg.rstrip(b"\0")) <= _MAX_FINAL_ZEROS and _lacks_only_its_end(jpeg):
        for filler in (b"\x00", b"\xd6\xb2\x4e\x17", b"\xfd\xb2\x4e\x17"):
            yield jpeg.removesuffix(b"\xff") + filler * 1024 + b"\xff\xd9"


def _lacks_only_its_end(jpeg: bytes) -> bool:
    sampling: dict[int, tuple[int, int]] = {}  # By component.
    missing: set[tuple[int, int]] = set()  # Coefficients whose last bit is still to come.
    at, height, width, interval, restarts_left = 2, 0, 0, 0, 0
    for _ in range(_MAX_PARTS):
        if (found := _MARKER.search(jpeg, at)) is None:
            return bool(sampling) and not missing and not restarts_left
        marker, at = found[0][1], found.end()
        if marker in _RESTARTS:
            restarts_left -= 1
            continue
        length = int.from_bytes(jpeg[at : at + 2])
        if marker == _END or at + length > len(jpeg):
            return False
        body, at = jpeg[at + 2 : at + length], at + length
        if marker in _FRAMES:
            height, width = struct.unpack_from(">HH", body, 1)
            sampling = {body[i]: divmod(body[i + 1], 16) for i in range(6, len(body), 3)}
            missing = {(component, k) for component in sampling for k in range(64)}
        elif marker == _INTERVAL:
            interval = int.from_bytes(body)
        elif marker == _SCAN:
            components, (first, last, bits) = body[1:-3:2], body[-3:]
            if not bits % 16:
                missing -= {(each, k) for each in components for k in range(first, last + 1)}
            across, down = map(max, zip(*sampling.values(), strict=True))
            own = sampling[components[0]] if len(components) == 1 else (1, 1)
            units = math.ceil(width * own[0] / across / 8) * math.ceil(height * own[1] / down / 8)
            restarts_left = (units - 1) // interval if interval else 0
    return False
