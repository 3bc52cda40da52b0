"""Bringing an older format's checkpoint up to date, in memory. `docs/runs.md` has the formats."""

import numpy as np

from covey.runs.arrays import Arrays

FORMAT = 3


def upgraded(state: Arrays, stored_format: int) -> Arrays:
    if stored_format >= FORMAT:
        return state
    return {**state, "players.state.safety.invalid_actions": np.zeros_like(state["players.state.safety.guarded"])}
