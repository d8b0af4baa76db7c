"""The experiment file: reading it, checking it, and listing each step's points."""
