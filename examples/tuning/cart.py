"""A cart starts one metre from its mark. A controller pushes it there, paying for both distance and force."""

STEP = 0.02


def simulate(stiffness, damping):
    def rates(state):
        position, speed, _ = state
        force = -stiffness * position - damping * speed
        return speed, force, position**2 + force**2

    def moved(state, rate, time):
        return [value + time * rate[i] for i, value in enumerate(state)]

    state = [1.0, 0.0, 0.0]
    while abs(state[0]) + abs(state[1]) > 1e-4:
        state = moved(state, rates(moved(state, rates(state), STEP / 2)), STEP)
    return {"cost": state[2]}
