"""Stands in for a sequencer and an aligner: prints one lane's reads, each after its position."""

import random
import sys

GENOME, READ, READS, ERROR_RATE = 1000, 50, 300, 0.01

patient, tissue, lane, planted = sys.argv[1:]
genome = random.Random(patient).choices("ACGT", k=GENOME)
for position in range(100, 100 * (int(planted) + 1), 100):
    genome[position] = "T" if genome[position] == "A" else "A"

dice = random.Random(f"{patient} {tissue} {lane}")
for _ in range(READS):
    start = dice.randrange(1 - READ, GENOME)
    bases = genome[max(0, start) : start + READ]
    print(max(0, start), "".join(dice.choice("ACGT") if dice.random() < ERROR_RATE else base for base in bases))
