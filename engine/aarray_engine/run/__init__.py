"""The engine's state, and the threads that carry operations from their lines to their end."""
