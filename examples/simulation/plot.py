"""Draw mean wait against load as SVG, with a curve for each number of servers."""

import csv
import itertools
import math
import sys

LEFT, RIGHT, TOP, BOTTOM = 60, 530, 20, 340
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00")

curves = {}
with open(sys.argv[1], newline="") as file:
    for row in csv.DictReader(file):
        curves.setdefault(row["servers"], []).append((float(row["load"]), float(row["mean_wait"])))
loads = sorted({load for curve in curves.values() for load, _ in curve})
longest = max(1, math.ceil(max(wait for curve in curves.values() for _, wait in curve)))


def x(load):
    return round(LEFT + (RIGHT - LEFT) * (load - loads[0]) / (loads[-1] - loads[0] or 1), 1)


def y(wait):
    return round(BOTTOM - (BOTTOM - TOP) * wait / longest, 1)


print('<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 400" font-family="sans-serif" font-size="14">')
print('<rect width="640" height="400" fill="white"/>')
for wait in range(0, longest + 1, math.ceil(longest / 8)):
    print(f'<path d="M{LEFT} {y(wait)}H{RIGHT}" stroke="#ddd"/>')
    print(f'<text x="{LEFT - 10}" y="{y(wait)}" dy="5" text-anchor="end">{wait}</text>')
for load in loads:
    print(f'<text x="{x(load)}" y="{BOTTOM + 22}" text-anchor="middle">{load}</text>')
print('<text x="295" y="388" text-anchor="middle">load on each server</text>')
print('<text transform="translate(20 180) rotate(-90)" text-anchor="middle">mean wait, in service times</text>')
for (servers, curve), colour in zip(curves.items(), itertools.cycle(COLOURS)):
    points = " ".join(f"{x(load)},{y(wait)}" for load, wait in curve)
    label = f"{servers} server{'' if servers == '1' else 's'}"
    print(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2.5"/>')
    print(f'<text x="{RIGHT + 10}" y="{y(curve[-1][1])}" dy="5" fill="{colour}">{label}</text>')
print("</svg>")
