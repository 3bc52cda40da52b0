"""Plays the eight shipped policies inside JaxRobotarium's own scenarios, and in Covey, on one core.

JAXROBOTARIUM names a checkout of GT-STAR-Lab/JaxRobotarium (2c162be), with shalin-jain/robotarium_python_simulator
(693aa93) in its submodule's folder. Their code needs flax, chex and PyYAML. The scenarios have the settings of their
deployment files, and control at every tick, as in their evaluation.
"""

import inspect
import os
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import yaml
from common import report, save, use_cores
from scipy.optimize import nnls

import covey
from covey.evaluation.statistics import Estimate
from covey.sim.control.tick import ControlLoop
from covey.sim.wheeled import Wheeled

EPISODES = 80
SCENARIOS = {  # a task's file of settings there, and the name of its metric
    "arctic-transport": ("at", "success_rate"),
    "discovery": ("discovery", "landmark_tagged"),
    "material-transport": ("mt", "material_remaining"),
    "warehouse": ("warehouse", "deliveries_made"),
    "navigation": ("navigation", "success_rate"),
    "foraging": ("foraging", "resources_foraged"),
    "predator-prey": ("pp", "prey_tagged"),
    "rware": ("rware", "total_deliveries"),
}


def nearest_feasible(wanted, cost, rows, bounds):
    """For each of a batch, the x with rows @ x >= bounds that is nearest to `wanted` in the norm of `cost`.

    This is Lawson and Hanson's least distance programming, which is exact after finitely many steps.
    """
    wanted, cost, rows, bounds = (np.array(x, float) for x in (wanted, cost, rows, bounds))
    unwhiten = np.linalg.inv(np.linalg.cholesky(cost[0] / cost.max())).T
    shortfall = bounds - np.einsum("bij,bj->bi", rows, wanted)
    systems = np.concatenate([rows @ unwhiten, shortfall[..., None]], axis=-1)
    systems = (systems / np.linalg.norm(systems, axis=-1, keepdims=True)).transpose(0, 2, 1).copy()
    target = np.eye(systems.shape[1])[-1]
    for index in np.flatnonzero((shortfall > 0).any(axis=1)):
        residual = systems[index] @ nnls(systems[index], target)[0] - target
        wanted[index] -= unwhiten @ residual[:-1] / residual[-1]
    assert (np.einsum("bij,bj->bi", rows, wanted) > bounds - 1e-6).all(), "The barrier's constraints were not met."
    return wanted.astype(np.float32)


class ExactSolver:
    """Takes the place of the barrier's solver, which is given the bounds of its constraints but not their matrix."""

    def __init__(self, **tolerances):
        pass

    def run(self, wanted, params_obj, params_ineq):
        rows = inspect.currentframe().f_back.f_locals["A"][:, : wanted.size]
        problem = wanted, params_obj[0], rows, params_ineq[0]
        shape = jax.ShapeDtypeStruct(wanted.shape, np.float32)
        return SimpleNamespace(params=jax.pure_callback(nearest_feasible, shape, *problem, vmap_method="broadcast_all"))


def scenario(task):
    if not os.environ.get("JAXROBOTARIUM"):
        sys.exit("Set JAXROBOTARIUM to a checkout of GT-STAR-Lab/JaxRobotarium, with its submodule.")
    package = Path(os.environ["JAXROBOTARIUM"]).resolve() / "jaxrobotarium"
    sys.path[:0] = [str(package.parent), str(package / "robotarium_python_simulator")]
    sys.modules["jaxopt"] = SimpleNamespace(BoxCDQP=ExactSolver)
    config = yaml.safe_load((package / f"deploy/config/qmix/config_{SCENARIOS[task][0]}.yaml").read_text())
    controller = {key: config[key] for key in ("controller", "barrier_fn")}
    make = getattr(import_module("jaxrobotarium"), config["scenario"])
    return make(**config | {"backend": "jax", "eval": True, "controller": controller})


def play_there(policy, env):
    """Observations [steps + 1, episodes, robots, size], and returns and infos at each time step."""

    def stack(by_agent):
        return jnp.stack([by_agent[agent] for agent in env.agents])

    def start(key):
        seen, state = env.reset(key)
        return policy.start(), state, stack(seen)

    @jax.jit
    @jax.vmap
    def decide(key, memory, state, seen):
        memory, actions = policy.act(memory, seen)
        seen, state, reward, _, info = env.step_env(key, state, dict(zip(env.agents, actions, strict=True)))
        return (memory, state, stack(seen)), {"return": stack(reward).mean()} | {k: x[0] for k, x in info.items()}

    first, *keys = jax.random.split(jax.random.key(0), (policy.env.horizon + 1, EPISODES))
    now = jax.jit(jax.vmap(start))(first)
    seen, infos = [now[-1]], []
    for key in keys:
        assert not np.any(now[1].done), "The episode ends earlier there."
        now, info = jax.block_until_ready(decide(key, *now))
        seen.append(now[-1])
        infos.append(info)
    assert np.all(now[1].done), "The episode ends later there."
    return np.array(seen), {key: np.array([info[key] for info in infos]) for key in infos[0]}


def observations_here(policy):
    def episode(key):
        def decide(now, _):
            memory, state, seen = now
            memory, actions = policy.act(memory, seen)
            state, step = policy.env.step(state, actions)
            return (memory, state, step.observation), step.observation

        state, step = policy.env.reset(key)
        later = jax.lax.scan(decide, (policy.start(), state, step.observation), length=policy.env.horizon)[1]
        return jnp.concatenate([step.observation[None], later])

    return np.array(jax.jit(jax.vmap(episode, out_axes=1))(jax.random.split(jax.random.key(0), EPISODES)))


def deliveries(seen):
    """Each RWARE episode's deliveries, and those of a shelf that its robot had delivered and not put down since."""
    x, carried, requests = seen[..., 0], seen[..., 9], seen[:, :, 0, -3:]
    delivered, every, again = np.zeros(carried.shape[1:], bool), 0, 0
    for now in range(len(seen) - 1):
        meets = (x[now + 1] > 1.1)[..., None] & (carried[now][..., None] == requests[now][:, None])
        every += meets.any(axis=1).sum(axis=1)
        again += (meets & delivered[..., None]).any(axis=1).sum(axis=1)
        delivered = (delivered | meets.any(axis=2)) & (carried[now + 1] == carried[now])
    return every, again


def repeated(name, seen):
    every, again = deliveries(seen)
    share = again.sum() / every.sum()
    return {name: share, f"{name}_sem": Estimate.of(again - share * every).sem / every.mean()}


def without_walls(policy):
    """Covey's own score when its barrier and guard take the arena to be vast. The task still has the real one."""
    with mock.patch.object(Wheeled, "loop", lambda self, world: ControlLoop(replace(world, width=198, height=198))):
        played = covey.evaluate(policy, episodes=EPISODES, settings={"world.kernel": "jax"})
    mean, sem = played.metrics[policy.env.task.headline]
    return {"covey_score_without_walls": mean, "covey_score_without_walls_sem": sem}


def compare(task):
    policy = covey.load(task)
    seen, infos = play_there(policy, scenario(task))
    scores, here = infos[SCENARIOS[task][1]][-1], covey.evaluate(policy)
    row = {"task": task, "episodes": EPISODES, "covey_episodes": here.episodes}
    for name, (mean, sem) in {
        "score": Estimate.of(scores),
        "covey_score": here.metrics[policy.env.task.headline],
        "return": Estimate.of(infos["return"].sum(axis=0)),
        "covey_return": here.episode_return,
    }.items():
        row |= {name: mean, f"{name}_sem": sem}
    row |= {f"episodes_with_{kind}": int(infos[kind].any(axis=0).sum()) for kind in ("collision", "boundary")}
    if task == "predator-prey":
        row |= without_walls(policy)
    if task == "rware":
        assert (deliveries(seen)[0] == scores).all()
        row |= repeated("repeated", seen) | repeated("covey_repeated", observations_here(policy))
    return report(**row)


if __name__ == "__main__":
    use_cores(1)
    save("transfer", [compare(task) for task in SCENARIOS])
