"""Files have their own tests, in tests/io."""

CASES = []
NOT_OPERATORS = ["load", "load_metadata", "save"]
