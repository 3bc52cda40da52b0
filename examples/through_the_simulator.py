"""Learn Navigation by gradients through the simulator, and then score and export the result.

The gradient of the return flows back through the wheels, the safety filter and the motion, so no critic is needed.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
import optax

import covey

UPDATES, EPISODES, STEPS = 80, 32, 20

# The actions are continuous, because a choice among moves has no gradient.
env = covey.make("navigation", sensors=["mates"], world={"actions": "offset"})
optimiser = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(optax.linear_schedule(0.02, 0.002, UPDATES)))


def act(network, fields):
    """A waypoint for each robot, from the way to its goal and the way to the team-mates that are near."""
    offsets = fields["mates"][..., :2] - fields["pose"][:, None, :2]
    near = (offsets * jnp.exp(-6 * (offsets**2).sum(axis=-1, keepdims=True))).sum(axis=1)
    return jax.vmap(network)(jnp.hstack([jnp.tanh(4 * fields["goal"]), 6 * near]))


def episode_return(network, key):
    def time_step(carry, _):
        state, step = carry
        state, step = env.step(state, act(network, env.layout.split(step.observation)))
        return (state, step), step.reward.mean()

    return jax.lax.scan(time_step, env.reset(key), length=STEPS)[1].sum()


@eqx.filter_jit
def update(network, moments, key):
    def loss(network):
        return -jax.vmap(lambda key: episode_return(network, key))(jax.random.split(key, EPISODES)).mean()

    value, gradient = eqx.filter_value_and_grad(loss)(network)
    steps, moments = optimiser.update(gradient, moments)
    return eqx.apply_updates(network, steps), moments, -value


def train(seed=0):
    first, *keys = jax.random.split(jax.random.key(seed), UPDATES + 1)
    network = eqx.nn.MLP(4, 2, 32, depth=1, activation=jnp.tanh, final_activation=jnp.tanh, key=first)
    moments = optimiser.init(eqx.filter(network, eqx.is_array))
    for number, key in enumerate(keys, 1):
        network, moments, value = update(network, moments, key)
        if number % 10 == 0:
            print(f"Update {number}: the return of the first {STEPS} time steps is {value:.2f}")
    return covey.actor(lambda view: act(network, view.observation)).on(env)


if __name__ == "__main__":
    actor = train()
    print(f"Success: {covey.evaluate(actor).metrics['success'].mean:.3f}")
    print(f"Wrote {covey.export(actor).path}")
