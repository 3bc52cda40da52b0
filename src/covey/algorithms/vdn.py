"""Value decomposition networks (Sunehag et al., 2018): the team's value is the sum of its robots' action values."""

from dataclasses import dataclass

from covey.algorithms.qlearning import ReplayQLearning


@dataclass(frozen=True, kw_only=True)
class VDN(ReplayQLearning):
    """The sum is Q-learning's default mixer, so this is QMIX without its mixing network."""

    name: str = "vdn"
