"""The learning algorithms, and the parts from which a user writes another (`docs/reference/algorithms.md`)."""

from covey.algorithms.algorithm import Algorithm, Params, TrainContext, anneal, linear_decay
from covey.algorithms.buffers import OnPolicy, Replay
from covey.algorithms.dagger import DAgger
from covey.algorithms.exploration import Exploration, epsilon_greedy
from covey.algorithms.iql import IQL
from covey.algorithms.lagrangian import LagrangianPPO
from covey.algorithms.masac import MASAC
from covey.algorithms.ppo import PPO
from covey.algorithms.qlearning import PQN, QMIX
from covey.algorithms.returns import advantages, q_returns
from covey.algorithms.rollout import Transition
from covey.algorithms.sequences import QBatch, chosen, embed, q_batch, q_values
from covey.algorithms.unrolling import unroll
from covey.algorithms.vdn import VDN
from covey.nets.critics import CentralCritic, LocalCritic

ALGORITHMS: dict[str, type[Algorithm]] = {
    **{"ippo": PPO, "mappo": PPO, "pqn": PQN, "qmix": QMIX, "dagger": DAgger},
    **{"vdn": VDN, "iql": IQL, "masac": MASAC, "ppo-lagrangian": LagrangianPPO},
}

__all__ = [
    "Algorithm",
    "CentralCritic",
    "Exploration",
    "LocalCritic",
    "OnPolicy",
    "Params",
    "QBatch",
    "Replay",
    "TrainContext",
    "Transition",
    "advantages",
    "anneal",
    "chosen",
    "embed",
    "epsilon_greedy",
    "linear_decay",
    "q_batch",
    "q_returns",
    "q_values",
    "unroll",
]
