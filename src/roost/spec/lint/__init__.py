"""Warnings about files that load. Nothing that runs depends on them."""
