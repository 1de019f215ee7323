"""Requests for the digits server."""

import json

IMAGE = [float(position % 17) for position in range(64)]
LESSON = {"images": [IMAGE], "labels": [7]}


def lesson(**changes):
    return json.dumps({**LESSON, **changes}).encode()


async def oversized_without_a_length():
    for _ in range(9):
        yield b" " * 65_536


REFUSALS = {
    "empty": (b"", 400, "not valid JSON"),
    "cut short": (lesson()[:-9], 400, "not valid JSON"),
    "not text": (b"\x80\x81\x82", 400, "not valid JSON"),
    "deep": (b"[" * 100_000, 400, "nested too deeply"),
    "a list": (b"[1]", 422, "Expected `object`"),
    "no field": (b"{}", 422, "missing required field `images`"),
    "no images": (lesson(images=[], labels=[]), 422, "length >= 1"),
    "too many": (lesson(images=[IMAGE] * 257, labels=[0] * 257), 422, "length <= 256"),
    "short image": (lesson(images=[IMAGE[1:]]), 422, r"length >= 64 - at `\$.images\[0\]`"),
    "flat image": (lesson(images=IMAGE), 422, "Expected `array`"),
    "NaN": (lesson(images=[[float("nan"), *IMAGE[1:]]]), 422, r"images\[0\]\[0\]"),
    "infinity": (lesson(images=[[*IMAGE[1:], float("inf")]]), 422, r"images\[0\]\[63\]"),
    "text pixel": (lesson(images=[["1", *IMAGE[1:]]]), 422, "got `str`"),
    "label range": (lesson(labels=[10]), 422, r"<= 9 - at `\$.labels\[0\]`"),
    "label type": (lesson(labels=[True]), 422, "got `bool`"),
    "label count": (lesson(labels=[1, 2]), 422, "1 images but 2 labels"),
    "oversized": (lesson(padding=" " * 600_000), 413, "Too Large"),
    "oversized stream": (oversized_without_a_length, 413, "Too Large"),
}
