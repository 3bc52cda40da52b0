"""PPO with a Lagrange multiplier: `covey train examples/hazard.py --algo examples/constrained.py`."""

from dataclasses import dataclass

import jax.numpy as jnp

from covey.algorithms import Algorithm, LocalCritic, OnPolicy, Params, advantages, unroll


@dataclass(frozen=True, kw_only=True)
class Constrained(Algorithm):
    name: str = "constrained"
    limit: float = 3.0  # on a robot's total cost in an episode
    multiplier_rate: float = 0.002

    def init(self, rng, policy):
        return Params(policy, LocalCritic(rng, policy))

    def init_state(self):
        return 0.0  # the multiplier

    def buffer(self):
        return OnPolicy(epochs=2, minibatches=4)

    def collect(self, params, context, run_rollout):
        steps = run_rollout(params.policy, value_fn=lambda output: params.critic(output.inputs, output.embedding))
        steps = steps._replace(reward=steps.reward - context.state * steps.signals["cost"])
        return steps, advantages(steps, self.gamma, 0.9)

    def loss(self, params, context, batch):
        steps, advantage = batch
        embedding, scores = unroll(params.policy, steps)
        distribution, scaled = params.policy.distribution, (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        ratio = jnp.exp(distribution.log_prob(scores, steps.actions) - steps.log_prob)
        gain = jnp.minimum(ratio * scaled, jnp.clip(ratio, 0.8, 1.2) * scaled).mean()
        value_loss = ((params.critic(steps.inputs, embedding) - steps.value - advantage) ** 2).mean()
        bonus = 0.02 * context.remaining * distribution.entropy(scores).mean()
        return 0.25 * value_loss - gain - bonus, {"value_loss": value_loss, "multiplier": context.state}

    def update_state(self, context, batch, logged):
        excess = jnp.where(logged["episodes"] > 0, logged["cost"] - self.limit, 0)
        return jnp.maximum(context.state + self.multiplier_rate * excess, 0)
