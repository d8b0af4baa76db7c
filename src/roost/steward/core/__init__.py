"""The steward's decisions. Events go in and actions come out; nothing in here has a clock or does I/O."""
