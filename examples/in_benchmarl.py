"""Train BenchMARL's MAPPO on Covey's Navigation. It needs the extra `torchrl`, and the package `benchmarl`."""

from dataclasses import replace

from benchmarl.algorithms import MappoConfig
from benchmarl.environments import TaskClass
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.models import MlpConfig
from torchrl.data import Composite

import covey

# BenchMARL's defaults are for long runs on a GPU.
SETTINGS = {
    "prefer_continuous_actions": False,
    "lr": 2e-3,
    "gamma": 0.9,
    "max_n_frames": 50 * 6464,
    "on_policy_n_envs_per_worker": 64,
    "on_policy_collected_frames_per_batch": 6464,
    "on_policy_n_minibatch_iters": 4,
    "on_policy_minibatch_size": 808,
    "evaluation_interval": 10 * 6464,
    "evaluation_episodes": 100,
    "render": False,
    "loggers": ["csv"],
}


class CoveyTask(TaskClass):
    """`CoveyTask(name, keywords)` is any task, with the keywords of `covey.adapters.torchrl.make`."""

    def get_env_fun(self, num_envs, continuous_actions, seed, device):
        return lambda: covey.adapters.torchrl.make(self.name.lower(), num_envs, seed=seed or 0, **self.config)

    def supports_continuous_actions(self):
        return self.config.get("world", {}).get("actions", "discrete") != "discrete"

    def supports_discrete_actions(self):
        return not self.supports_continuous_actions()

    def max_steps(self, env):
        return env.horizon

    def has_render(self, env):
        return False

    def group_map(self, env):
        return env.group_map

    def observation_spec(self, env):
        return self._of_groups(env, "observation")

    def action_mask_spec(self, env):
        return self._of_groups(env, "action_mask")

    def action_spec(self, env):
        return env.full_action_spec_unbatched

    def info_spec(self, env):
        return None

    def state_spec(self, env):
        return None

    @staticmethod
    def log_info(batch):
        ended = batch["next", "done"]
        return {
            f"collection/{name}": x[ended].mean().item() for name, x in batch["next", "info"].items() if ended.any()
        }

    @staticmethod
    def env_name():
        return "covey"

    @staticmethod
    def _of_groups(env, name):
        specs = env.full_observation_spec_unbatched
        groups = {x: Composite({name: specs[x, name]}, shape=specs[x].shape) for x in env.group_map if name in specs[x]}
        return Composite(groups) if groups else None


def experiment(task, seed=0, callbacks=(), **settings):
    config = replace(ExperimentConfig.get_from_yaml(), **SETTINGS | settings)
    model = replace(MlpConfig.get_from_yaml(), num_cells=[64, 64])
    return Experiment(task, MappoConfig.get_from_yaml(), model, seed, config, callbacks=list(callbacks))


if __name__ == "__main__":
    experiment(CoveyTask("navigation", {"features": True})).run()
