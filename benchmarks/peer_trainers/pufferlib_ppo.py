"""PufferLib's trainer and LSTM on Covey's Warehouse, with its defaults but for the settings that follow as JSON."""

import json
import sys
from pathlib import Path

import gymnasium
import jax
import numpy as np
import pufferlib
import record
from pufferlib import models, pufferl

import covey


class Teams(pufferlib.PufferEnv):
    """Many environments in one compiled step. Warehouse's episodes all end together."""

    def __init__(self, env, envs):
        self.envs, self.num_agents, self.key = envs, envs * env.robots, jax.random.key(0)
        self.single_observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (env.layout.size,), np.float32)
        self.single_action_space = gymnasium.spaces.Discrete(len(env.action_space.moves))
        self.reset_all, self.step_all = jax.jit(jax.vmap(env.reset)), jax.jit(jax.vmap(env.step))
        self.agents_per_batch, self.deliveries = self.num_agents, 0.0
        super().__init__()

    def reset(self, seed=None):
        self.key, key = jax.random.split(self.key)
        self.state, step = self.reset_all(jax.random.split(key, self.envs))
        self.observations[:] = np.asarray(step.observation).reshape(self.num_agents, -1)
        return self.observations, []

    def step(self, actions):
        self.state, step = self.step_all(self.state, actions.reshape(self.envs, -1))
        self.observations[:] = np.asarray(step.observation).reshape(self.num_agents, -1)
        self.rewards[:] = np.asarray(step.reward).ravel()
        self.terminals[:] = over = np.asarray(step.truncated).all()
        if over:
            self.deliveries = float(np.mean(step.metrics["deliveries"]))
            self.reset()
        return self.observations, self.rewards, self.terminals, self.truncations, []


if __name__ == "__main__":
    env, settings = covey.make(sys.argv[1]), json.loads(sys.argv[2])
    del sys.argv[1:]  # It would read them as its own.
    checkouts = {"covey": Path(covey.__file__).parent}
    record.begin(["pufferlib", "heavyball", "torch"], checkouts, agents=env.robots, settings=settings)
    teams, width = Teams(env, settings.pop("envs")), settings.pop("width")
    config = pufferl.load_config("default")["train"] | {"env": sys.argv[0], "use_rnn": True} | settings
    trainer = pufferl.PuffeRL(config, teams, models.LSTMWrapper(teams, models.Default(teams, width), width, width))
    while trainer.global_step < config["total_timesteps"]:
        trainer.evaluate()
        trainer.train()
        record.update(trainer.global_step // env.robots, teams.deliveries)  # It counts a step for each robot.
    trainer.utilization.stop()
