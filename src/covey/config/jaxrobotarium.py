"""What JaxRobotarium's configuration keys are in Covey, for the messages that refuse them."""

import re
from collections.abc import Collection
from pathlib import Path

from covey.errors import CoveyError, require_known

PAGE = "See docs/guides/from-jaxrobotarium.md."

# The keys of its scenarios, its deployment files and its trainers. The page has the same table.
EQUIVALENTS = {
    "scenario scenario_file ENV_NAME": "the TASK of `covey train TASK`",
    "ENV_KWARGS robotarium": "the tables [task] and [world]",
    "num_agents number_of_robots": "task.robots",
    "max_steps": "task.horizon, which is one more: max_steps = 100 gave 101 time steps",
    "action_type": 'world.actions: Discrete is "discrete", and Continuous is "velocity"',
    "controller": 'world.controller: clf_uni_position is "approach", and clf_uni_pose is "pose"',
    "barrier_fn": 'world.barrier: robust_barriers is "robust", and null is "none"',
    "actuation_noise": "world.action_noise",
    "eval": 'world.control: True is "tick", and False is "held"',
    "heterogeneity values sample num_sensing num_tagging num_capturing": "task.teams",
    "obs_type": "task.visibility",
    "update_frequency": "no setting, but the `ticks` of the task's class",
    "step_dist": "no setting, but the step length (`stride`) of the task's class",
    "num_cells num_landmarks num_resources zone1_dist zone2_dist goal_radius tag_radius prey_step dist_shaping "
    "dropoff_shaping forage_shaping load_shaping pos_shaping sense_shaping tag_shaping time_shaping "
    "violation_shaping": "no setting, but a rule of the task: write your own to change it",
    "SEED": "run.seed",
    "NUM_SEEDS": "a list for run.seed, in a file for `covey sweep`",
    "TOTAL_TIMESTEPS": "run.steps",
    "NUM_ENVS": "algo.envs",
    "NUM_STEPS": "algo.rollout",
    "hidden_dim HIDDEN_SIZE FC_DIM_SIZE GRU_HIDDEN_DIM": "net.width",
    "NUM_LAYERS": "net.depth",
    "NORM_TYPE": "net.layer_norm",
    "LR": "algo.learning_rate",
    "ANNEAL_LR LR_LINEAR_DECAY": "algo.final_rate: True is 0, and False is 1",
    "GAMMA": "algo.gamma",
    "MAX_GRAD_NORM": "algo.max_grad_norm",
    "NUM_EPOCHS UPDATE_EPOCHS": "algo.epochs, or for QMIX algo.gradient_steps",
    "NUM_MINIBATCHES": "algo.minibatches",
    "GAE_LAMBDA": "algo.gae_lambda",
    "CLIP_EPS SCALE_CLIP_EPS": "algo.clip",
    "ENT_COEF": "algo.entropy_weight",
    "VF_COEF": "algo.value_weight",
    "LAMBDA": "algo.q_lambda",
    "EPS_FINISH": "algo.final_epsilon",
    "EPS_DECAY": "algo.epsilon_decay",
    "BUFFER_SIZE": "algo.replay",
    "BUFFER_BATCH_SIZE": "algo.batch",
    "LEARNING_STARTS": "algo.warm_up, which counts rollouts",
    "TARGET_UPDATE_INTERVAL": "algo.target_every",
    "MIXER_EMBEDDING_DIM": "algo.mixer_width",
    "MIXER_HYPERNET_HIDDEN_DIM": "algo.hyper_width",
    "EPS_START TAU MIXER_INIT_SCALE ACTIVATION NORM_INPUT NORM_INPUTS REW_SCALE MEMORY_WINDOW preprocess_obs": (
        "no setting, as it is fixed"
    ),
    "TEST_NUM_ENVS": "run.eval_episodes",
    "TEST_NUM_STEPS": "task.horizon",
    "TEST_DURING_TRAINING TEST_INTERVAL": "run.eval_every, which counts training steps",
    "LOG_AGENTS_SEPARATELY": "no setting, as metrics.csv logs the team's means",
    "WANDB_MODE ENTITY PROJECT": "no setting, but run.tensorboard logs to TensorBoard",
    "MODELS_PATH": "the RUN of `covey eval RUN`",
    "SAVE_PATH": "the flag --out",
    "save_gif show_figure sim_in_real_time VISUALIZE": "no setting, as `covey render` draws a run",
    "backend input_dim output_dim model_weights model_file model_class": "no setting, as `covey export` reads the run",
}
_BY_KEY = {key.lower(): here for keys, here in EQUIVALENTS.items() for key in keys.split()}


def require_setting(key: str, known: Collection[str]) -> None:
    parts = key.split(".")
    theirs = [part for part in parts if part.lower() in _BY_KEY]
    # A name that Covey has too, or that a user's task has, is only in the wrong table.
    if theirs and not any(name.endswith(f".{parts[-1]}") for name in known):
        here = _BY_KEY[theirs[-1].lower()]
        raise CoveyError(f"Unknown setting {key!r}. For JaxRobotarium's {theirs[-1]}, Covey has {here}. {PAGE}")
    require_known("setting", key, known)


def refuse_yaml(path: Path, text: str) -> None:
    """Raise if a file that is not valid TOML looks like YAML, and name Covey's settings for its keys."""
    keys = dict.fromkeys(re.findall(r"""^[ \t]*["']?(\w+)["']?[ \t]*:""", text, re.MULTILINE))
    rows = "".join(f"  {key}: {_BY_KEY[key.lower()]}\n" for key in keys if key.lower() in _BY_KEY)
    if path.suffix.lower() in (".yaml", ".yml") or rows.count("\n") > 1:
        table = f"For its JaxRobotarium keys, Covey has:\n{rows}" if rows else ""
        raise CoveyError(
            f"{path} is YAML, and Covey's settings are TOML, with lines such as task.robots = 6. {table}"
            f"`covey train TASK --recipe published` has JaxRobotarium's own settings, and needs no file. {PAGE}"
        )
