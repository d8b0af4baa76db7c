from collections import Counter, defaultdict
from pathlib import Path


def consensus(files):
    """`files` are the folders of the sample's lanes."""
    seen = defaultdict(Counter)
    for folder in files:
        for line in Path(folder, "reads.txt").read_text().splitlines():
            start, bases = line.split()
            for position, base in enumerate(bases, int(start)):
                seen[position][base] += 1
    Path("genome.txt").write_text("".join(seen[position].most_common(1)[0][0] for position in sorted(seen)))
    return {"lanes": len(files)}


def compare(patient):
    normal, tumour = Path("normal/genome.txt").read_text(), Path("tumour/genome.txt").read_text()
    changed = [position for position in range(len(normal)) if normal[position] != tumour[position]]
    lines = [f"{patient} {position} {normal[position]}>{tumour[position]}\n" for position in changed]
    Path("mutations.txt").write_text("".join(lines))
    return {"mutations": len(changed)}
