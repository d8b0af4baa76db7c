"""Print each customer's arrival time and the service time that they need, which is 1 on average."""

import random
import sys

customers, servers, load, seed = int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4])
dice = random.Random(seed)
now = 0.0
for _ in range(customers):
    now += dice.expovariate(load * servers)
    print(f"{now:.6f} {dice.expovariate(1):.6f}")
