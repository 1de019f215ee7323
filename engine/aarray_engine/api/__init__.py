"""The calls that put work in line."""
