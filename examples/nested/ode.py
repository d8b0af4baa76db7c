"""Solve y' = rate * y from y(0) = 1 to y(1), and see how the error depends on the number of steps."""

import csv
import math


def euler(slope, y, h):
    return y + h * slope(y)


def rk4(slope, y, h):
    a = slope(y)
    b = slope(y + h * a / 2)
    c = slope(y + h * b / 2)
    d = slope(y + h * c)
    return y + h * (a + 2 * b + 2 * c + d) / 6


def solve(method, rate, steps):
    advance = {"euler": euler, "rk4": rk4}[method]
    y = 1.0
    for _ in range(steps):
        y = advance(lambda y: rate * y, y, 1 / steps)
    return {"error": abs(y - math.exp(rate))}


def order():
    with open("solve/results.csv", newline="") as file:
        *_, coarse, fine = csv.DictReader(file)
    gain = float(coarse["error"]) / float(fine["error"])
    return {"order": round(math.log(gain, int(fine["steps"]) / int(coarse["steps"])), 2)}
