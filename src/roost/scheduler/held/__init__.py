"""The files that runners hold for later steps."""
