"""The trivial actors, and the warning that `covey check` gives when one of them does well."""

from dataclasses import dataclass, replace

import jax.numpy as jnp
import numpy as np
import pytest
from support import covey_here

import covey
from covey.actors.scripted import Idle, Random
from covey.actors.trivial import constant_actions, trivial_actors
from covey.api.process import REGISTRY
from covey.checking import hollow
from covey.env import Env
from covey.env.side import Side
from covey.evaluation.baselines import Constant, mean_scores
from covey.evaluation.episodes import record
from covey.evaluation.scoring import score
from covey.sim.world import World
from covey.sweeps.grid import plan
from covey.tasks import MaterialTransport, Task, fields
from covey.tasks.declarations import Benchmark


@dataclass(frozen=True, kw_only=True)
class Tally(Task):
    """The score is the sum of the first robot's actions."""

    name = "tally"
    headline = "total"

    robots: int = 2
    horizon: int = 3
    masked: int = -1

    def start(self, key):
        return jnp.array([[-1.0, 0, 0], [1, 0, 0]]), jnp.float32(0)

    def advance(self, now, actions, key):
        return now._replace(state=now.state + actions[0].sum()), jnp.zeros(2)

    def observe(self, now):
        allowed = jnp.stack([jnp.arange(5) != self.masked, jnp.ones(5, bool)])
        return fields.team_poses(now.poses) | ({"allowed": fields.action_mask(allowed)} if self.masked >= 0 else {})

    def metrics(self, now):
        return {"total": now.state}

    def scene(self, now):
        return []


class Golf(Tally):
    benchmark = Benchmark(lower_is_better=True)


class Bounded(Tally):
    benchmark = Benchmark(upper_bound=lambda task: 8 * task.horizon)


def made(task, **world):
    return Env(task, World(barrier="none", **world))


@pytest.mark.slow
def test_trivial_actors_keep_to_the_mask_score_as_idle_and_random_do_and_share_one_program(monkeypatch):
    env, traces, choose = made(Tally(masked=4)), [], Random.select_action
    monkeypatch.setattr(Random, "select_action", lambda *given: traces.append(1) or choose(*given))
    scores = mean_scores(trivial_actors(env), 16, seed=0)
    assert len(traces) == 1
    assert scores.pop("random") == score(Random(env), 16, seed=0).metrics["total"].mean
    assert scores == {"idle": 0, "always up": 3, "always down": 6, "always right": 9, "always left": 0}
    assert record(trivial_actors(env)["always left"], seed=0).actions.tolist() == [[0, 4]] * 3
    assert score(Idle(env), 16, seed=0).metrics["total"].mean == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "choice", "total"),
    [
        (made(Tally(masked=4)), "always right", 9),
        (made(Tally(), actions="velocity"), "always (1, 1)", 6),
        (made(Golf(), actions="velocity"), "always (-1, 0)", -3),
    ],
)
def test_constant_repeats_the_best_action(env, choice, total):
    actor = Constant().on(env)
    assert (actor.choice, score(actor, 2, seed=0).metrics["total"].mean) == (choice, total)


def test_every_move_of_a_task_is_a_constant_action():
    for env in map(covey.make, ["navigation", "firefighting", "rware"]):
        assert sorted(map(int, constant_actions(env).values())) == list(range(len(env.action_space.moves)))


def test_a_user_s_actor_named_constant_is_not_taken_for_the_built_in_one(tmp_path, new_process):
    (tmp_path / "mine.py").write_text("import covey, numpy\nconstant = covey.actor(lambda view: numpy.ones(3, int))")
    (file := tmp_path / "grid.toml").write_text("task = {name = 'navigation', robots = 3}\nrun.actor = 'mine.py'")
    ((name, settings, _),) = plan(REGISTRY, file)
    assert name == "navigation-own-constant" and settings.actor is not Constant


@pytest.mark.parametrize("sign", [1, -1])
def test_the_warning_starts_at_a_quarter_of_the_way(sign):
    def warning(expert, **scores):
        return hollow.warning({name: sign * x for name, x in scores.items()}, ("expert", sign * expert), sign)

    assert warning(10, idle=2, random=3.9, up=-50, down=np.nan) is None
    assert warning(10, idle=2, random=4, up=12, down=3).endswith("to the expert: up 125%, random 25%.")
    assert "is no better than idle" in warning(2, idle=2)
    assert ("lower_is_better" in warning(1, idle=2)) == (sign > 0)


def test_a_task_with_no_expert_is_held_to_its_bound():
    assert hollow.reference(Side(made(Tally())), None) is hollow.warning({"idle": 0, "up": 9}, None, 1) is None
    assert hollow.reference(Side(made(Bounded(horizon=5))), None) == ("upper bound", 40)
    assert hollow.reference(Side(replace(made(Bounded()), time_limit=2)), None) is None
    unguided = type("Unguided", (MaterialTransport,), {"expert": Task.expert})
    assert hollow.reference(Side(replace(covey.make("material-transport"), task=unguided())), None) is None
    assert Benchmark.of(covey.make("material-transport").task).sign("material_left") == -1


@pytest.mark.slow
def test_check_warns_about_arctic_transport_and_passes_it(caplog):
    done = covey_here("check", "arctic-transport")
    assert done.returncode == 0 and "see the warning" in done.stdout
    assert "may be hollow" in (said := done.stderr + caplog.text) and "always up" in said


@pytest.mark.slow
def test_check_has_no_warning_for_a_sound_task(caplog):
    done = covey_here("check", "navigation")
    assert "No trivial actor gets 25%" in done.stdout and "All is well" in done.stdout
    assert "hollow" not in done.stderr + caplog.text


class ExpertGolf(Golf):
    def expert(self, now):
        return jnp.full((2, 2), -1.0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "said"),
    [(Tally, "no expert to compare"), (Bounded, "upper bound: always (1, 1) 25%."), (ExpertGolf, "(-1, 0) 50%")],
)
def test_check_follows_what_a_task_declares(task, said, caplog, new_process):
    lines = []
    covey.check(task, settings={"world.actions": "velocity"}, progress=lines.append)
    assert said in " ".join(lines) + caplog.text and "always (1, 1) 6," in " ".join(lines)
