"""Waits for an operation, from a task or from a thread."""
