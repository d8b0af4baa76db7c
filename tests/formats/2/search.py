from lib.stride import STRIDE


def propose(rows):
    open("asked", "w").close()
    return [{"i": rows[-1]["i"] + STRIDE}]
