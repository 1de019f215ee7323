"""Loading and saving."""

from aarray.io.loading import load, load_metadata
from aarray.io.saving import save

__all__ = ["load", "load_metadata", "save"]
