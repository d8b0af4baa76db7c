"""fill.py MIN_PT OUT FILE...: histogram the pairs' masses, and print how many were read and how many passed the cut."""

import sys

import numpy as np
import uproot

min_pt, out, *files = sys.argv[1:]
edges = np.linspace(60, 120, 61)
counts, read, selected = np.zeros(len(edges) - 1), 0, 0
for muons in uproot.iterate(dict.fromkeys(files, "Events"), library="np"):
    spread = np.cosh(muons["eta1"] - muons["eta2"]) - np.cos(muons["phi1"] - muons["phi2"])
    mass = np.sqrt(2 * muons["pt1"] * muons["pt2"] * spread)
    passed = np.minimum(muons["pt1"], muons["pt2"]) > float(min_pt)
    counts += np.histogram(mass[passed], edges)[0]
    read, selected = read + len(mass), selected + passed.sum()
with uproot.recreate(out) as file:
    file["mass"] = counts, edges
print(read, selected)
