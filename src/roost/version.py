"""Here rather than in the package's metadata, which is slow to read."""

VERSION = "0.2.0"
