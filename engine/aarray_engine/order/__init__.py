"""The rules of order, failure and backlog, as plain data with no thread or loop inside."""
