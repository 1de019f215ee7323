"""Indexing, and reading and writing by arrays of indices."""
