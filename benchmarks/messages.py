"""What learnt messages gain in Formation, and how much of that is left when they are blanked or lost."""

import equinox as eqx
import jax
import numpy as np
from common import report, save
from scores import record

import covey
from covey.evaluation.statistics import Estimate

LOSS = {"world.message_loss": 0.333}


def blanked(policy):
    """Every message is zeros. The radio still brings poses."""
    return eqx.tree_at(lambda x: x.network.sender, policy, replace_fn=lambda x: jax.tree.map(np.zeros_like, x))


def score(policies, settings=None):
    runs = [covey.evaluate(policy, settings=settings).metrics["carried"] for policy in policies]
    return Estimate.over_seeds(np.array(runs))._asdict() | {"worst": min(run.mean for run in runs)}


if __name__ == "__main__":
    rows = []
    for cell in record("messages"):
        team = "informed" if cell.task.informed > 1 else cell.settings.net.name
        policies = [covey.load(run.path) for run in cell.results]
        cases = {"as trained": (policies, None), "a third lost": (policies, LOSS)}
        cases |= {"blanked": (list(map(blanked, policies)), None)} if team == "comm" else {}
        cases = {"trained with the loss": (policies, None)} if cell.settings.world.message_loss else cases
        rows += [report(team=team, radio=name, **score(*case)) for name, case in cases.items()]
    save("messages-gain", rows)
