"""Plans how a group of recorded steps runs."""
