"""WALKERS LENGTH SEED: write each walker's position after every step, as 16-bit numbers."""

import itertools
import random
import sys
from array import array

walkers, length, seed = map(int, sys.argv[1:])
chance = random.Random(seed)
for _ in range(walkers):
    array("h", itertools.accumulate(chance.choices([-1, 1], k=length))).tofile(sys.stdout.buffer)
