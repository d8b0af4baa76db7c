"""What a step has produced: its journal, and the files derived from it."""
