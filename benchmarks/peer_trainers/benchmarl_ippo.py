"""BenchMARL's IPPO on a VMAS task, with its defaults but for the experiment's settings that follow as JSON."""

import json
import sys
from dataclasses import replace

import record
from benchmarl.algorithms import IppoConfig
from benchmarl.environments import VmasTask
from benchmarl.experiment import Callback, Experiment, ExperimentConfig
from benchmarl.models import MlpConfig


class Record(Callback):
    def on_train_end(self, training_td, group):
        record.update(self.experiment.total_frames)


if __name__ == "__main__":
    task, settings = VmasTask[sys.argv[1].upper()].get_from_yaml(), json.loads(sys.argv[2])
    record.begin(["benchmarl", "vmas", "torchrl", "torch"], {}, agents=task.config["n_agents"], settings=settings)
    # Its default loggers include wandb.
    config = replace(ExperimentConfig.get_from_yaml(), loggers=[], save_folder=".", **settings)
    Experiment(task, IppoConfig.get_from_yaml(), MlpConfig.get_from_yaml(), 0, config, callbacks=[Record()]).run()
