"""Bringing an older format's checkpoint up to date, in memory. `docs/reference/run-folder.md` has the formats."""

import numpy as np

from covey.runs.arrays import Arrays

FORMAT = 4
# The prefixes of format 2's keys, and what format 3 calls them. The first that matches is used.
RENAMED = {
    "agent.": "params.",
    "optimiser.": "opt_state.",
    "stage.lagging.": "context.target_params.",
    "stage.scale.": "context.return_stats.",
    "stage.": "context.",
    "players.earned": "runner.episode_return",
    "players.memory.trail.pace": "runner.memory.history.mean_step",
    "players.memory.trail.": "runner.memory.history.",
    "players.state.now.vigour": "runner.state.now.health",
    "players.state.conditions.": "runner.state.disturbance.",
    "players.": "runner.",
    "replay.advice": "replay.expert_actions",
}
VELOCITIES, ROBOT_STATE = "runner.state.now.state.velocities", "runner.state.now.robot_state"
MASK = "runner.state.allowed"


def upgraded(state: Arrays, stored_format: int) -> Arrays:
    if stored_format >= 3:
        return state
    state = {_renamed(key): array for key, array in state.items()}
    state["runner.state.safety.invalid_actions"] = np.zeros_like(state["runner.state.safety.guarded"])
    if "replay.successor" in state:  # QMIX stored only the sum of the team's rewards, which is all that it reads
        others = state["replay.actions"].shape[-1] - 1
        state["replay.reward"] = np.pad(state["replay.reward"][..., None], [(0, 0)] * 3 + [(0, others)])
    return state


def fitted(state: Arrays, wanted: Arrays) -> Arrays:
    """Format 2 kept particles' velocities in the task's state. Only the `wanted` keys tell those from a task's own."""
    if MASK in wanted and MASK not in state:  # a checkpoint may lack it. Policies read the mask in the observation
        state = {**state, MASK: np.ones(wanted[MASK].shape, bool)}
    if ROBOT_STATE in wanted and ROBOT_STATE not in state:
        return {ROBOT_STATE if key == VELOCITIES else key: array for key, array in state.items()}
    return state


def _renamed(key: str) -> str:
    return next((new + key.removeprefix(old) for old, new in RENAMED.items() if key.startswith(old)), key)
