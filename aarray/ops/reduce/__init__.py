"""Operators that summarise along axes."""
