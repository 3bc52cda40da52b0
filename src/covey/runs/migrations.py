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


def fitted(state: Arrays, blank: Arrays) -> Arrays:
    """Apply the migrations that need `blank`, the run's state before its first update."""
    if MASK in blank and MASK not in state:  # a checkpoint may lack it. Policies read the mask in the observation
        state = {**state, MASK: np.ones(blank[MASK].shape, bool)}
    if ROBOT_STATE in blank and ROBOT_STATE not in state:  # format 2 kept particles' velocities in the task's state
        return {ROBOT_STATE if key == VELOCITIES else key: array for key, array in state.items()}
    if drawn := {key: array for key, array in blank.items() if ".drawn_opponents." in key and key not in state}:
        return _with_drawn_opponents(state, drawn, blank)
    return state


def _with_drawn_opponents(state: Arrays, drawn: Arrays, blank: Arrays) -> Arrays:
    """Format 3's self-play kept no drawn opponents, and had untrained entries in its pools. Both become the newest."""
    state = {**state, **drawn}
    for side in {key.split(".")[1] for key in drawn}:
        pool = [key for key in state if key.startswith(f"pools.{side}.")]
        untrained = np.all([[np.array_equal(*pair) for pair in zip(state[x], blank[x], strict=False)] for x in pool], 0)
        for key in pool:
            name = key.removeprefix(f"pools.{side}.")
            newest, state[key] = state[f"params.{side}.policy.{name}"], state[key].copy()
            state[key][untrained] = newest
            state |= {x: np.broadcast_to(newest, drawn[x].shape) for x in drawn if x.endswith(f".actors.{side}.{name}")}
    return state


def _renamed(key: str) -> str:
    return next((new + key.removeprefix(old) for old, new in RENAMED.items() if key.startswith(old)), key)
