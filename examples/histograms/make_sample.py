"""Write ROOT files of toy muon pairs to sample/, and a table that gives each to two of the hosts named."""

import sys
from pathlib import Path

import numpy as np
import uproot

FILES, EVENTS = 9, 20_000


def events(seed):
    """Back-to-back pairs: a peak at the Z boson's mass, over a falling background."""
    dice = np.random.default_rng(seed)
    peak = dice.normal(91.2, 3, EVENTS)
    mass = np.where(dice.random(EVENTS) < 0.4, peak, 40 + dice.exponential(40, EVENTS))
    eta1, eta2 = dice.uniform(-2.4, 2.4, (2, EVENTS))
    phi = dice.uniform(-np.pi, 0, EVENTS)
    pt = mass / np.sqrt(2 * (np.cosh(eta1 - eta2) + 1))
    return {"pt1": pt, "eta1": eta1, "phi1": phi, "pt2": pt, "eta2": eta2, "phi2": phi + np.pi}


hosts = sys.argv[1:] or ["localhost"]
Path("sample").mkdir(exist_ok=True)
with open("sample/placement.csv", "w") as table:
    print("name,host", file=table)
    for number in range(FILES):
        name, branches = f"run{number}.root", events(number)
        with uproot.recreate(f"sample/{name}") as file:
            file.mktree("Events", dict.fromkeys(branches, "float64")).extend(branches)
        for host in sorted({hosts[(number + replica) % len(hosts)] for replica in (0, 1)}):
            print(name, host, sep=",", file=table)
