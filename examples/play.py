"""Play one episode of Warehouse with the shipped policy."""

import jax

import covey

env, policy = covey.make("warehouse"), covey.load("warehouse")
state, step = env.reset(jax.random.key(0))
memory = policy.start()
while not (step.terminated or step.truncated):
    memory, actions = policy.act(memory, step.observation)
    state, step = env.step(state, actions)
print(f"deliveries: {step.metrics['deliveries']:g}")
