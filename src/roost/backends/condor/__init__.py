"""The only code that knows HTCondor's tools."""
