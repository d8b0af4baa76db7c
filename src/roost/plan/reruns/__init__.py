"""Which tasks must run and why, given what earlier runs have left."""
