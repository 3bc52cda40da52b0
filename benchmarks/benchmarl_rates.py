"""BenchMARL's MAPPO, as examples/in_benchmarl.py sets it up, on Covey's Navigation and on VMAS's, on one core.

It needs the packages `benchmarl` and `vmas`.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from benchmarl.environments import VmasTask
from benchmarl.experiment import Callback
from common import report, save, use_cores
from torchrl.envs.utils import ExplorationType, set_exploration_type

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
from in_benchmarl import CoveyTask, experiment


class Clock(Callback):
    def on_setup(self):
        self.collected, self.trained, self.returns = [], [], []

    def on_batch_collected(self, batch):
        self.collected.append(time.perf_counter())

    def on_train_end(self, training_td, group):
        self.trained.append(time.perf_counter())
        self.returns.append(self.experiment.mean_return)


def measure(simulator, task):
    with tempfile.TemporaryDirectory() as scratch:
        run = experiment(
            task, callbacks=[clock := Clock()], save_folder=scratch, evaluation=False, evaluation_episodes=500
        )
        run.close, close = (lambda: None), run.close  # so that its environment can still be played
        run.run()
        with torch.no_grad(), set_exploration_type(ExplorationType.DETERMINISTIC):
            last = run.test_env.rollout(run.max_steps, run.policy, break_when_any_done=False)["next"][:, -1]
        close()
    frames = run.config.on_policy_collected_frames_per_batch
    return report(
        simulator=simulator,
        collecting_per_s=frames / np.median(np.subtract(clock.collected[1:], clock.trained[:-1])),
        steps_per_s=frames / np.median(np.diff(clock.trained)),
        first_return=clock.returns[0],
        last_return=clock.returns[-1],
        success=last["info", "success"].mean().item() if simulator == "Covey" else None,
    )


if __name__ == "__main__":
    use_cores(1)
    torch.set_num_threads(1)
    tasks = {"Covey": CoveyTask("navigation", {"features": True}), "VMAS": VmasTask.NAVIGATION.get_from_yaml()}
    save("benchmarl", [measure(*task) for task in tasks.items()])
