"""add.py OUT FILE...: add up the files' histograms."""

import sys

import uproot

out, *parts = sys.argv[1:]
total = 0
for part in parts:
    with uproot.open(part) as file:
        counts, edges = file["mass"].to_numpy()
    total += counts
with uproot.recreate(out) as file:
    file["mass"] = total, edges
