"""Threads, signals, loops and frames: everything that depends on how CPython works."""
