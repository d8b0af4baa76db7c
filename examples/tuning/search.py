"""Ask Optuna for the next trials. This runs on the submit side, so the hosts don't need Optuna."""

import optuna

SPACE = {name: optuna.distributions.FloatDistribution(0.2, 5, log=True) for name in ("stiffness", "damping")}
BATCH = 8
PATIENCE = 3 * BATCH

optuna.logging.set_verbosity(optuna.logging.WARNING)


def propose(rows):
    costs = [row["cost"] for row in rows]
    if len(costs) > PATIENCE and min(costs[:-PATIENCE]) - min(costs) < 0.001:
        return []
    # Rebuilt from the rows each time, so that a resumed run proposes what an unbroken one would.
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=len(rows), constant_liar=True))
    for row in rows:
        tried = {name: row[name] for name in SPACE}
        study.add_trial(optuna.trial.create_trial(params=tried, distributions=SPACE, value=row["cost"]))
    return [study.ask(SPACE).params for _ in range(BATCH)]
