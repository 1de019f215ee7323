"""Clean-up for objects that die on any thread, also while the process exits.

`weakref.finalize` will not do: its exit hook fails, and skips every other library's clean-up, if
another thread makes or runs a finaliser meanwhile.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable

_watched: dict[int, weakref.ref[object]] = {}


def when_collected(owner: object, function: Callable[..., object], *arguments: object) -> None:
    """Call `function` once `owner` has gone, unless Python itself is being torn down."""
    is_finalizing = sys.is_finalizing  # By then this module may have lost its names.

    def run(ref: weakref.ref[object]) -> None:
        if not is_finalizing():
            del _watched[id(ref)]
            function(*arguments)

    ref = weakref.ref(owner, run)
    _watched[id(ref)] = ref
