"""`x.flat`: an array's elements by their positions in row-major order."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import aarray as aa

if TYPE_CHECKING:
    from aarray.array import Array


class Flat:
    """Reads give copies, as in NumPy. Unlike there, a value that is written must broadcast."""

    def __init__(self, x: Array) -> None:
        self._x = x

    def __len__(self) -> int:
        return self._x.size

    def __iter__(self) -> Iterator[Array]:
        return iter(self._x.flatten())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self._x.flatten().__array__(dtype, copy)

    def __getitem__(self, key: Any) -> Array:
        picked = self._x.ravel()[key]
        return picked.copy() if picked.is_view else picked

    def __setitem__(self, key: Any, value: Any) -> None:
        x = self._x
        if x._geometry().reshaped((x.size,)) is not None:
            x.ravel()[key] = value
            return
        positions = aa.arange(x.size, device=x.device)[key]
        x[aa.unravel_index(positions, x.shape)] = value

    def __eq__(self, other: object) -> Any:
        return self._x.ravel() == other

    def __ne__(self, other: object) -> Any:
        return self._x.ravel() != other
