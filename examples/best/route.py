"""Shorten a random round trip by reversing stretches of it (2-opt), until no reversal helps."""

import csv
import itertools
import math
import random

# With reuse, this runs once in each interpreter, not once for each task.
with open("towns.csv", newline="") as file:
    TOWNS = {row["town"]: (int(row["x"]), int(row["y"])) for row in csv.DictReader(file)}
DISTANCE = {a: {b: round(math.dist(TOWNS[a], TOWNS[b])) for b in TOWNS} for a in TOWNS}


def search(seed):
    route = random.Random(seed).sample(list(TOWNS), len(TOWNS))
    while shorten(route):
        pass
    with open("route.txt", "w") as file:
        print(*route, file=file)
    return {"length": sum(DISTANCE[route[i - 1]][route[i]] for i in range(len(route)))}


def shorten(route):
    improved = False
    for i, j in itertools.combinations(range(len(route)), 2):
        a, b, c, d = route[i - 1], route[i], route[j - 1], route[j]
        if DISTANCE[a][c] + DISTANCE[b][d] < DISTANCE[a][b] + DISTANCE[c][d]:
            route[i:j] = reversed(route[i:j])
            improved = True
    return improved
