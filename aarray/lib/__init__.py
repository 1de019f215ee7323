"""What NumPy keeps under `numpy.lib`."""

from aarray.lib import stride_tricks

__all__ = ["stride_tricks"]
