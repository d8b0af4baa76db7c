"""The experiment file: reading it, checking it, and listing each step's points."""

from roost.spec.load import load_dict, load_file

__all__ = ["load_dict", "load_file"]
