"""An episode that was measured elsewhere, judged by Covey's rules."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped

from covey.actors.actor import Actor, choose
from covey.evaluation.episodes import EpisodeState, Recording, with_first_state
from covey.sim.dynamics import Motion
from covey.sim.motion import Pose
from covey.sim.safety import count_violations


@jax.jit
def replay(
    actor: Actor,
    first: EpisodeState,
    path: Float[Array, "steps ticks robots 3"],
    actions: Shaped[Array, "steps robots ..."] | None,
) -> Recording:
    """Without the `actions` that were taken, the actor chooses them again from the same poses."""

    def decide(before: EpisodeState, row: tuple) -> tuple[EpisodeState, Recording]:
        (path, taken), pose = row, Pose.unpack(row[0])
        memory, chosen = choose(actor, before.memory, before.state, before.step)
        actions = chosen if taken is None else taken
        solids, state = actor.env.solids(before.state.now), before.state
        robot, unguarded = jax.tree.map(lambda x: x[None], state.now.robot), jnp.zeros(pose.heading.shape, bool)
        counts = count_violations(robot, actor.env.world, pose, unguarded, None if solids is None else solids[None])
        motion = Motion(path[-1], jax.tree.map(jnp.sum, counts), path, robot_state=state.now.robot_state)
        if disturbance := state.disturbance and state.disturbance.at(path[-1]):  # poses do not show what was in flight
            motion = motion._replace(sent=disturbance.sent, estimate=disturbance.estimate)
        stepped = actor.env.finish_step(state, actions, motion)
        after = before._replace(memory=memory).after(*stepped)
        return after, Recording(after, actions, path)

    return with_first_state(first, jax.lax.scan(decide, first, (path, actions))[1])
