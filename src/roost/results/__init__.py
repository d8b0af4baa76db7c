"""Rows for users: in Python, and as exported files."""
