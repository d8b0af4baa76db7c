def weigh(sample, unit):
    return {"weight": unit * ord(sample)}
