"""What is learnt. `docs/own-algorithm.md` shows how to write an algorithm with these names."""

from covey.algorithms.algorithm import Algorithm
from covey.algorithms.dagger import DAgger
from covey.algorithms.ppo import PPO
from covey.algorithms.qlearning import PQN, QMIX

ALGORITHMS: dict[str, type[Algorithm]] = {"ippo": PPO, "mappo": PPO, "pqn": PQN, "qmix": QMIX, "dagger": DAgger}
