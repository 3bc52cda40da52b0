"""JaxRobotarium's IPPO on its own Warehouse, with its published config."""

import os
import sys
from importlib import import_module
from pathlib import Path

import record
import recurrent_ippo
from omegaconf import OmegaConf

if __name__ == "__main__":
    scenarios, fork = Path(os.environ["JAXROBOTARIUM"]), Path(os.environ["JAXROBOTARIUM_TRAINER"])
    simulator = scenarios / "jaxrobotarium/robotarium_python_simulator"
    sys.path[:0] = map(str, (scenarios, fork, simulator))
    files = (fork / "baselines/IPPO/config" / name for name in ("config.yaml", "alg/ippo_rnn_warehouse.yaml"))
    config = OmegaConf.to_container(OmegaConf.merge(*map(OmegaConf.load, files)))
    env = import_module("jaxrobotarium").Warehouse(**config["ENV_KWARGS"])
    checkouts = {"JaxRobotarium": scenarios, "JaxMARL-Robotarium": fork, "robotarium_python_simulator": simulator}
    record.begin(["jax", "flax", "jaxopt"], checkouts, agents=env.num_agents, settings={})
    recurrent_ippo.train(fork, config, env, "deliveries_made")
