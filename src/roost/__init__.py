"""Run parameter sweeps where their data is, on a laptop or an HTCondor pool."""
