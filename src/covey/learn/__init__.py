"""Training: one rollout and one loop, shared by every algorithm."""

from covey.learn.algorithm import Algorithm
from covey.learn.dagger import DAgger
from covey.learn.ppo import PPO
from covey.learn.qlearning import PQN, QMIX

ALGORITHMS: dict[str, type[Algorithm]] = {"ippo": PPO, "mappo": PPO, "pqn": PQN, "qmix": QMIX, "dagger": DAgger}
