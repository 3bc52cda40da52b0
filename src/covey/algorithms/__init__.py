"""Training: one rollout and one loop, shared by every algorithm."""

from covey.algorithms.algorithm import Algorithm
from covey.algorithms.dagger import DAgger
from covey.algorithms.ppo import PPO
from covey.algorithms.qlearning import PQN, QMIX

ALGORITHMS: dict[str, type[Algorithm]] = {"ippo": PPO, "mappo": PPO, "pqn": PQN, "qmix": QMIX, "dagger": DAgger}
