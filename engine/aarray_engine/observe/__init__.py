"""Blocks that watch the engine, for profiles and tests."""
