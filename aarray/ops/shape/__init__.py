"""Operators that view, join or rearrange arrays."""
