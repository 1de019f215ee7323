"""The settings that concern arrays. The engine has its own."""

from __future__ import annotations

import os
from typing import Any, ClassVar

import numpy as np

import aarray_engine as engine


def _float_name(value: Any) -> str:
    name = np.dtype(value).name if isinstance(value, type) else str(value)
    parsed: str = engine.one_of("float32", "float64")(name)
    return parsed


def _switch(value: Any) -> bool:
    return engine.one_of("true", "false", "1", "0")(value) in ("true", "1")


def _file_or_nothing(value: Any) -> str:
    if value == "":
        return ""
    if not isinstance(value, str | os.PathLike) or not os.path.isfile(value):
        raise ValueError("the path of a file")
    return os.path.abspath(value)


class ArraySettings(engine.Settings):
    types: str
    default_float: str
    unknown_shapes: str
    pool_bytes: int
    decode_bytes: int
    max_pixels: int
    blas_threads: int
    jit: bool
    onednn: bool
    onednn_library: str

    OPTIONS: ClassVar = {
        "types": (engine.one_of("aarray", "numpy"), lambda: "aarray"),
        "default_float": (_float_name, lambda: "float32"),
        "unknown_shapes": (engine.one_of("block", "defer"), lambda: "block"),
        "pool_bytes": (engine.whole_number(0), lambda: min(1 << 30, engine.usable_memory() // 16)),
        "decode_bytes": (engine.whole_number(0), lambda: engine.usable_memory() // 8),
        "max_pixels": (engine.whole_number(1), lambda: 80_000_000),
        "blas_threads": (engine.whole_number(0), engine.usable_cpus),
        "jit": (_switch, lambda: True),
        "onednn": (_switch, lambda: True),
        "onednn_library": (_file_or_nothing, lambda: ""),
    }


settings = ArraySettings()
