import re
import tomllib

import jax
import numpy as np
import pytest
from pages import reference_page
from support import DATA

import covey
from covey import CoveyError
from covey.algorithms import ALGORITHMS
from covey.api.process import REGISTRY
from covey.config.keys import assignments, dotted
from covey.config.resolution import recipe_keys, resolve
from covey.config.settings import adjust, parse
from covey.runs import folder
from covey.sim.world import World
from covey.sweeps.grid import plan
from covey.tasks import lattices

CLEAN = "[task]\nrobots = 6\n\n[run]\nsteps = 1000000\n\n[algo]\ngamma = 1.0\n"


def from_file(tmp_path, content, *layers):
    path = tmp_path / "mes réglages.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return resolve(REGISTRY, "warehouse", path, *layers)


def test_single_keys_override_the_file_which_overrides_the_recipe(tmp_path):
    settings = from_file(tmp_path, CLEAN, {"task.robots": 8})
    assert (settings.task.robots, settings.algo.gamma) == (8, 1)
    assert settings.algo.rollout == resolve(REGISTRY, "warehouse").algo.rollout != type(settings.algo)().rollout


def test_an_older_run_s_settings_take_nothing_from_today_s_recipe():
    saved = folder.load_settings(REGISTRY, DATA / "format-1")
    assert resolve(REGISTRY, saved.task.name, DATA / "format-1" / "settings.toml") == saved
    assert saved.algo.imitation_weight == saved.run.training_horizon == 0


@pytest.mark.parametrize("algo", ["ippo", "pqn", "qmix", "dagger"])
def test_an_older_disturbed_run_is_repeated_without_compensation(tmp_path, algo):
    settings = resolve(REGISTRY, "warehouse", None, {"algo.name": algo, "world.latency_ticks": 3})
    older = from_file(tmp_path, settings.as_toml().replace("compensate = true\n", ""))
    assert settings.world.compensate and not older.world.compensate


def test_resolved_settings_read_back_as_they_were(tmp_path):
    settings = resolve(REGISTRY, "warehouse", None, {"world": {"barrier": "standard"}, "net.name": "mlp"})
    assert parse(REGISTRY, tomllib.loads(settings.as_toml())) == settings == from_file(tmp_path, settings.as_toml())


@pytest.mark.parametrize(
    "typed",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("1000000", "1e6").replace("1.0", "1"),
        CLEAN.replace("1000000", "1_000_000  # a million").replace("6", '"6"'),
        "task.robots = 6\nrun.steps = 1e6\nalgo = {gamma = 1.0}\ntask.name = 'Warehouse'",
    ],
)
def test_a_file_as_people_save_it(tmp_path, typed):
    assert from_file(tmp_path, typed) == from_file(tmp_path, CLEAN)


def test_values_as_people_type_them():
    typed = ["run.steps=2e6", " algo.gamma = .5", "world.barrier=none", 'net.name="mlp"', "task.robots=06"]
    settings = resolve(REGISTRY, " Warehouse", None, assignments(typed))
    assert (settings.run.steps, settings.algo.gamma, settings.task.robots) == (2_000_000, 0.5, 6)
    assert (settings.world.barrier, settings.net.name) == ("none", "mlp")


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("task.robot=3", "Did you mean 'task.robots'"),
        ("robots=3", "Did you mean 'task.robots'"),
        ("wrold.barrier=none", "Did you mean 'world.barrier'"),
        ("world.barrier=Robust", "Did you mean 'robust'"),
        ("net.name=transformer", "Choose from: mlp, rnn"),
        ("task.robots=many", "task.robots must be a whole number from 1 to 45, not 'many'"),
        ("task.robots=46", "from 1 to 45, not 46"),
        ("task.robots=2.5", "whole number"),
        ("task.robots=true", "whole number"),
        ("task.robots=[4]", "whole number"),
        ("task.horizon=0", "from 1 to 10,000"),
        ("run.seed=-1", "from 0 to"),
        ("run.steps=", "whole number"),
        ("run.steps=inf", "whole number"),
        ("algo.gamma=nan", "a number from 0 to 1"),
        ("algo.gamma=0,97", "a number from 0 to 1, not '0,97'"),
        ("algo.learning_rate=0", "above 0"),
        ("algo.envs=7", "multiple of algo.minibatches"),
        ("algo.envs=65536", "the limit is 10,000,000"),
        ("algo.name=dqn", "Unknown algo.name 'dqn'"),
        ("algo.replay=64", "a setting of qmix, dagger, vdn, iql, masac, and not of ippo"),
        ("run.recipe=../tuned", "Did you mean 'tuned'"),
        ("task.name=navigation", "for 'navigation', not 'warehouse'"),
        ("task.robots", "KEY=VALUE"),
    ],
)
def test_a_bad_setting_names_the_cause(typed, message):
    with pytest.raises(CoveyError, match=message):
        resolve(REGISTRY, "warehouse", None, assignments([typed]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("utf-16"), "Save it as UTF-8"),
        ("[world]\nbarrier = robust", "not valid TOML.*line 2"),
        ("[task]\nrobots =\u00a06", r"in 'robots =\\xa06'"),
        ("[enviroment]\nrobots = 2", "Unknown setting 'enviroment.robots'"),
        ("task = 'warehouse'", "Unknown setting 'task'"),
    ],
)
def test_a_bad_file_names_the_cause(tmp_path, content, message):
    with pytest.raises(CoveyError, match=message):
        from_file(tmp_path, content)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        *[("[" * depth + "]" * depth, "more than 20 deep") for depth in (300, 3000)],
        ("{a=" * 3000 + "1" + "}" * 3000, "more than 20 deep"),
        ("{" + "a." * 3000 + "a=1}", "more than 20 deep"),
        *[(number, "more than 300 digits") for number in ("9" * 5000, "-" + "9" * 400, "[0x" + "f" * 5000 + "]")],
    ],
    ids=range(7),
)
def test_a_value_too_deep_or_too_long_for_python_is_refused(tmp_path, value, message):
    with pytest.raises(CoveyError, match=f"mes réglages.toml .*{message}"):
        from_file(tmp_path, f"algo.gamma = {value}")
    with pytest.raises(CoveyError, match=f"algo.gamma .*{message}"):
        resolve(REGISTRY, "warehouse", None, assignments([f"algo.gamma={value}"]))


def test_more_robots_than_start_sites_are_counted():
    with pytest.raises(CoveyError, match="16 robots or objects over 15 start sites"):
        lattices.scatter(jax.random.key(0), lattices.COARSE, 16)


def test_make_checks_its_arguments_in_the_same_way():
    env = covey.make("navigation", robots=np.int64(5), world={"barrier": "standard"})
    assert (env.robots, type(env.robots), env.world.barrier) == (5, int, "standard")
    for arguments, message in [
        ({"task": "wharehouse"}, "Did you mean 'warehouse'"),
        ({"task": "navigation", "horizn": 5}, "Did you mean 'task.horizon'"),
        ({"task": "navigation", "robots": 23}, "from 1 to 22"),
        ({"task": "navigation", "barrier": "none"}, "Unknown setting"),
        ({"task": "navigation", "world": {"barier": "none"}}, "Did you mean 'world.barrier'"),
    ]:
        with pytest.raises(CoveyError, match=message):
            covey.make(**arguments)


def test_only_the_task_and_world_change_after_training():
    env = covey.make("warehouse", robots=6)
    assert adjust(env, {"task.horizon": 9}) == covey.make("warehouse", robots=6, horizon=9)
    with pytest.raises(CoveyError, match="fixed in training"):
        adjust(env, {"net.width": 8})


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_the_reference_describes_every_setting_with_its_default(algo):
    page = reference_page("settings")
    rows = {key: rest for key, *rest in re.findall(r"^\| `(\w+\.\w+)`\S* \| (.*?) \| (.*) \|$", page, re.MULTILINE)}
    needed = {"world.actions": "offset"} if ALGORITHMS[algo].continuous_only else {}
    defaults = dotted(parse(REGISTRY, {"task.name": "navigation", "algo.name": algo} | needed).tables())
    del defaults["task.name"]
    assert defaults["net.squashed"] == (algo == "masac")  # as its description says
    common = {"algo.name": "ippo", "world.actions": World.actions, "net.squashed": False}
    for key, value in (defaults | common).items():
        default, meaning = rows[key]
        assert meaning.partition("<br>")[0].endswith("."), key
        if not (key.startswith("task.") and default == "the task's"):
            assert assignments([f"{key}={default.strip('`')}"])[key] == ([] if value == () else value)


# Millions of steps, and the widths of PQN, QMIX, MAPPO and IPPO, in JaxRobotarium's configurations.
PUBLISHED = {
    "arctic-transport": (3, 256, 256, 128, 128),
    "discovery": (5, 256, 256, 128, 256),
    "material-transport": (5, 512, 128, 128, 512),
    "warehouse": (3, 256, 512, 128, 256),
    "navigation": (3, 256, 512, 128, 512),
    "foraging": (5, 128, 128, 512, 256),
    "predator-prey": (10, 128, 512, 256, 512),
    "rware": (20, 256, 256, 128, 256),
}


@pytest.mark.parametrize("task", PUBLISHED)
def test_the_published_recipe_has_the_published_sizes_and_trains_held_but_scores_at_every_tick(task):
    millions, *widths = PUBLISHED[task]
    envs = (128 if task == "warehouse" else 256, 8, 16, 16)
    for algo, *expected in zip(("pqn", "qmix", "mappo", "ippo"), widths, envs, (5e-4, 5e-3, 2e-3, 5e-4), strict=True):
        chosen = resolve(REGISTRY, task, None, {"run.recipe": "published", "algo.name": algo})
        assert [chosen.net.width, chosen.algo.envs, chosen.algo.learning_rate] == expected
        assert (chosen.run.steps, chosen.algo.rollout) == (millions * 10**6, chosen.task.horizon)
        assert (chosen.env, chosen.training_env) == (covey.make(task), covey.make(task, world={"control": "held"}))


def test_training_may_cut_episodes_short_but_never_lengthens_them():
    chosen = [resolve(REGISTRY, "rware", None, {"task.horizon": 30, "run.training_horizon": x}) for x in (0, 20, 40)]
    assert [(x.training_env.horizon, x.env.horizon) for x in chosen] == [(30, 30), (20, 30), (30, 30)]


def test_settings_that_fit_only_a_task_s_former_algorithm_still_get_it():
    given = ({}, {"algo.gamma": 0.9}, {"algo.handover": 0.3}, {"algo.envs": 8})
    assert [resolve(REGISTRY, "mining", None, keys).algo.name for keys in given] == ["ippo", "ippo", "dagger", "dagger"]
    assert [resolve(REGISTRY, "firefighting", None, keys).algo.name for keys in given[1:3]] == ["mappo", "dagger"]
    for task, keys in [("mining", {"algo.name": "ippo"}), ("warehouse", {}), ("mining", {"algo.clip": 0.1})]:
        with pytest.raises(covey.CoveyError, match="handover is a setting of dagger"):
            resolve(REGISTRY, task, None, keys | {"algo.handover": 0.3})


def test_a_preset_replaces_earlier_disturbances_and_yields_to_those_given_with_it():
    earlier = {"world.latency_ticks": 9, "world.action_noise": 0.5, "world.drawn": ["latency_ticks"]}
    settings = resolve(REGISTRY, "foraging", None, earlier, {"world.pose_noise": 0.001, "world.preset": "mild"})
    assert settings.world == World(preset="mild", pose_noise=0.001, latency_ticks=3, wheel_error=0.05)
    assert parse(REGISTRY, settings.tables()) == settings
    assert adjust(settings.env, {"world.preset": "severe"}).world.pose_noise == 0.02
    with pytest.raises(CoveyError, match="Did you mean 'moderate'"):
        adjust(settings.env, {"world.preset": "moderat"})


def test_a_scripted_run_has_no_training_settings_and_ignores_stored_ones():
    scored = resolve(REGISTRY, "warehouse", None, {"run.actor": "idle"})
    assert not hasattr(scored, "algo") and not hasattr(scored, "net") and scored.memory() == {}
    assert parse(REGISTRY, resolve(REGISTRY, "warehouse").as_keys() | {"run.actor": "idle"}) == scored


def test_a_task_of_your_own_gets_the_built_in_tasks_recipe_and_a_stored_file_keeps_its_own():
    for algo in ALGORITHMS:
        own, *built_in = (recipe_keys({"task.name": x, "algo.name": algo}) for x in ("mine", "rware", "doorway"))
        assert built_in == [own, own]
    stored = resolve(REGISTRY, DATA / "format-2" / "task.py", DATA / "format-2" / "settings.toml")
    assert (stored.algo.relative_bonus, stored.algo.optimiser) == (0, "adam")


def test_a_rollout_holds_whole_episodes_or_an_equal_part_of_one():
    def rollout(horizon, **keys):
        return resolve(REGISTRY, "rware", None, {"task.horizon": horizon, "run": keys}).algo.rollout

    assert list(map(rollout, (1, 10, 71, 104, 120, 280, 211))) == [24, 30, 71, 104, 60, 70, 64]  # the last is prime
    assert (rollout(101, training_horizon=40), rollout(30, training_horizon=40)) == (40, 30)


def test_a_recipe_may_be_a_file_and_a_sweep_finds_it_beside_itself(tmp_path):
    text = 'net.width = 7\n[[case]]\nwhen.task.name = "rware"\nalgo.gamma = 0.5'
    (recipe := tmp_path / "lab.toml").write_text(text)
    (sweep := tmp_path / "sweep.toml").write_text('task.name = ["rware", "foraging"]\nrun.recipe = "lab.toml"')
    chosen = [run.settings for run in plan(REGISTRY, sweep)]
    assert [(x.net.width, x.algo.name, x.algo.gamma) for x in chosen] == [(7, "ippo", 0.5), (7, "ippo", 0.97)]
    assert resolve(REGISTRY, "rware", None, {"run.recipe": str(recipe), "net.width": 9}).net.width == 9
    recipe.unlink()
    assert parse(REGISTRY, chosen[0].tables()) == chosen[0]  # a run does not need the file
    with pytest.raises(CoveyError, match=r"Cannot read the settings file .*lab\.toml"):
        plan(REGISTRY, sweep)


@pytest.mark.parametrize(("device", "shards"), [("cpu", 2), ("gpu", 1)])
def test_the_recipe_has_one_shard_on_a_gpu(monkeypatch, device, shards):
    monkeypatch.setattr("jax.default_backend", lambda: device)
    assert recipe_keys({"task.name": "warehouse"}).get("algo.shards", 2) == shards
