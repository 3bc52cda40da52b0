"""The exported script: the traced policy, task and filter, around the loop in `runtime.py`."""

import ast
import dataclasses
import inspect
import json
import math
import zlib
from collections.abc import Callable
from functools import cached_property
from types import ModuleType

import jax
import numpy as np
from jaxtyping import Array, Bool

from covey.actors.actor import Actor, choose
from covey.actors.scripted import name_of
from covey.codegen import draws, ops
from covey.codegen.translate import Translator, trace
from covey.env import Env
from covey.env.checks import require_unchanged_poses
from covey.errors import CoveyError
from covey.evaluation.episodes import EpisodeState, begin_at, first_episode
from covey.reporting import painter
from covey.sim.control.tick import ControlLoop, Poses
from covey.sim.dynamics import Readings
from covey.sim.presets import DISTURBANCES, PRESETS
from covey.sim.robots import TICK
from covey.sim.world import World
from covey.tasks.shapes import Shapes, forms
from covey.tasks.solids import outlines
from covey.tasks.task import Actions, whole_scene
from covey.testbeds import latency
from covey.testbeds.control import Commands, ControlState, Found, Latency, control_tick
from covey.testbeds.robotarium.constants import ARENA, ROBOT, TESTBED_ROBOTS, TESTBED_SECONDS
from covey.testbeds.robotarium.script import runtime
from covey.testbeds.robotarium.script.parking import PARKING_SECONDS, Parking

START_UP_SECONDS = 200  # the start-up has taken other users of the testbed from 34 to 192
MAX_LATENCY = 15  # in ticks: the most that a script looks for. Robots stop after that long without a command
OVERRUN_FACTOR = 1.1  # an allowance for ticks that overrun

HEADER = '''"""One episode of a robot team, exported by Covey for the Robotarium. Upload this file as it is.

Ask for a duration of {duration} s. The episode lasts up to {seconds:.0f} s. The rest allows for the testbed's start-up,
which has taken other users from 34 to 192 s, and for up to {parking} s in which the script parks the robots.

The script also runs on the official simulator, where --fast skips the drawing and the waiting. However the script ends,
it stops the robots, prints the metrics so far, and saves trajectory.npy, actions.npy, times.npy and result.npy, with a
number in their names if those are taken. Give result.npy to `covey compare`.

The functions at the end were generated from the policy, the task and the safety filter. To change them, export again.
"""
'''


class Program:
    """One episode, as the functions that the script calls between its measurements of the robots."""

    def __init__(self, actor: Actor, seed: int) -> None:
        check_fits(actor.env)
        self.world = dataclasses.replace(script_world(actor.env.world), kernel="jax")
        self.loop = ControlLoop(self.world)
        self.label = label(actor, seed)
        # The testbed brings its own disturbances, so the script keeps only the means of coping with them.
        world = self.world if self.world.compensating else self.world.at("none")
        self.actor, self.seed = actor.on(Env(actor.env.task, world)), seed
        self.env, self.max_latency = self.actor.env, max(self.world.latency_ticks, MAX_LATENCY)
        first = first_episode(self.actor, seed, optimisation_level=0)  # measured poses will replace these
        undisturbed = first.state.disturbance and first.state.disturbance.undisturbed(self.max_latency)
        self.first = first._replace(state=first.state._replace(disturbance=undisturbed))
        # The parking always compensates, as it brings the robots close together.
        cautious = script_world(dataclasses.replace(self.world, compensate=True))
        now = first.state.now
        self.parking = Parking(cautious, np.asarray(now.poses), self.env.solids(now), self.max_latency)

    @cached_property
    def examples(self) -> dict[Callable[..., tuple], tuple]:
        """The script's functions, each with arguments to trace it on."""
        poses, readings = self.first.state.now.poses, self.first.state.readings
        begin, decide = self.begin, self.decide  # JAX keeps a trace for as long as the bound method lives
        (episode,) = trace(begin, poses, readings)[1]
        _, actions, goals, loop = trace(decide, episode)[1]
        tick = np.int32(0), np.True_
        examples = {
            begin: (poses, readings),
            decide: (episode,),
            self.control: (poses, goals, loop, *tick),
            self.apply_rules: (episode, actions, poses, loop, readings),
            self.score: (episode,),
            self.scene: (episode, poses),
        }
        if self.parking.needed:
            (state,) = trace(begin_parking := self.parking.begin_parking, poses)[1]
            examples |= {begin_parking: (poses,), self.parking.park: (poses, state, *tick)}
        return examples

    def begin(self, poses: Poses, readings: Readings | None = None) -> tuple[EpisodeState]:
        """The episode's first state, with the robots where the testbed has put them."""
        return (begin_at(self.actor, self.first, poses, readings),)

    def decide(self, episode: EpisodeState) -> tuple[EpisodeState, Actions, Poses, ControlState]:
        """The policy's actions, the goals that they set, and a fresh solver."""
        memory, actions = choose(self.actor, episode.memory, episode.state, episode.step)
        now, solids = episode.state.now, self.env.solids(episode.state.now)
        goals = self.loop.goals(now.poses, self.env.targets(episode.state, actions))
        loop = ControlState.fresh(self.loop, now.poses, solids, episode.state.disturbance)
        return episode._replace(memory=memory), actions, goals, loop

    def control(
        self, poses: Poses, goals: Poses, loop: ControlState, latency: Latency, found: Found
    ) -> tuple[Commands, ControlState]:
        """One tick of estimation, controller, barrier and guard: (v, w) for each robot, or 0 unless all were found."""
        return control_tick(self.loop, poses, goals, loop, latency, found)

    def apply_rules(
        self, episode: EpisodeState, actions: Actions, poses: Poses, loop: ControlState, readings: Readings
    ) -> tuple[EpisodeState, Bool[Array, ""]]:
        """The task's rules at the end of a time step, and whether the episode is over."""
        episode = episode.after(
            *self.env.apply_rules(episode.state, actions, poses, loop.safety, readings, loop.disturbance)
        )
        return episode, episode.over

    def score(self, episode: EpisodeState) -> tuple[Array, ...]:
        """The return, the task's metrics and the safety counts."""
        return tuple(self.figures(episode).values())

    def scene(self, episode: EpisodeState, poses: Poses) -> tuple[list[Shapes]]:
        """What the projector shows."""
        return (whole_scene(self.env.task, episode.state.now._replace(poses=poses)),)

    @staticmethod
    def figures(episode: EpisodeState) -> dict[str, Array]:
        metrics = dict(sorted(episode.step.metrics.items()))
        return {"return": episode.episode_return, **metrics, **episode.step.safety.counts} | metrics


def checksum(actor: Actor) -> int:
    return zlib.crc32(b"".join(np.asarray(leaf, "<f4").tobytes() for leaf in jax.tree.leaves(actor)))


def label(actor: Actor, seed: int) -> str:
    """What a script saves about itself, so that its episode can be played again."""
    task, world = actor.env.task, dataclasses.replace(actor.env.world.filtered(), kernel="jax")
    settings = {"task": dataclasses.asdict(task), "world": dataclasses.asdict(world)}
    origin = {"task": task.name, "actor": name_of(actor), "weights": checksum(actor)}
    return json.dumps(origin | {"seed": int(seed), "settings": settings})


def script_world(world: World) -> World:
    """The world that a script compensates for: each error is the larger of the policy's and the `testbed` preset's."""
    testbed = PRESETS["testbed"]
    larger = {name: testbed[name] for name in DISTURBANCES if world.compensate and testbed[name] > getattr(world, name)}
    drawn = tuple(name for name in world.drawn if name not in larger)
    return dataclasses.replace(world, **larger, drawn=drawn).filtered()


def has_robots_for(env: Env) -> bool:
    dynamics = env.dynamics
    return dynamics.collides and (dynamics.robot, dynamics.arena) == (ROBOT, ARENA)


def check_fits(env: Env) -> None:
    if not has_robots_for(env):
        kind = "of another model or in another arena" if env.dynamics.collides else "particles"
        raise CoveyError(f"The robots of {env.task.name} are {kind}, which the testbed cannot run.")
    if env.robots > TESTBED_ROBOTS:
        raise CoveyError(f"The testbed has {TESTBED_ROBOTS} robots, and this team has {env.robots}. Lower task.robots.")
    require_unchanged_poses(env)
    if env.horizon > (most := int(TESTBED_SECONDS / TICK / env.task.ticks)):
        raise CoveyError(
            f"The testbed allows {TESTBED_SECONDS} s, which is {most} time steps, and this task has {env.horizon}. "
            "Lower task.horizon."
        )


def episode_seconds(env: Env) -> float:
    return env.horizon * env.task.ticks * TICK


def duration(env: Env) -> int:
    """The seconds to ask the testbed for, up to the most that it allows."""
    seconds = START_UP_SECONDS + OVERRUN_FACTOR * (PARKING_SECONDS + episode_seconds(env))
    return min(10 * math.ceil(seconds / 10), TESTBED_SECONDS)


def write_script(actor: Actor, seed: int) -> str:
    return script_of(Program(actor, seed))


def script_of(program: Program) -> str:
    now, readings = program.first.state.now, program.first.state.readings
    calls, seed = program.examples, program.seed
    episode, poses = calls[program.scene]
    translator = Translator()
    for function, examples in calls.items():
        translator.add(function, *examples)

    # Every value enters the script through repr, so a task's names and labels stay text.
    fields = {
        "order": repr(program.parking.order),
        "requested": repr(program.parking.requested.round(4).tolist()),
        "start": repr(program.parking.start.round(4).tolist()),
        "parking_ticks": repr(int(PARKING_SECONDS / TICK)),
        "ticks": repr(program.env.ticks),
        "latency": repr(max(program.world.assumed_latency, PRESETS["testbed"]["latency_ticks"])),
        "max_latency": repr(program.max_latency),
        "radius": repr(ROBOT.radius),
        "tick": repr(TICK),
        "sensors": repr(sorted(readings)),
        "obstacles": repr(np.asarray(outlines(program.env.task.obstacles(now)), float).round(6).tolist()),
        "label": repr(program.label),
        "figures": repr(list(program.figures(episode))),
        "forms": repr(forms(*jax.eval_shape(program.scene, episode, poses))),
        **{function.__name__: function.__name__ for function in calls},
    }
    imports, bodies = zip(*map(_split_imports, (runtime, latency, painter, ops, draws)), strict=True)
    return "\n".join(
        [
            HEADER.format(
                duration=duration(program.env), seconds=episode_seconds(program.env), parking=PARKING_SECONDS
            ),
            *sorted({line for lines in imports for line in lines}, key=lambda line: (line.startswith("from"), line)),
            "from rps.robotarium import Robotarium\n",
            f"# {program.env.task!r}\n# {program.world!r}\n# Episode seed {seed}\n",
            "\n\n".join(bodies) + translator.source(),
            "EXPERIMENT = Experiment(",
            *(f"    {name}={source}," for name, source in fields.items()),
            ')\n\nif __name__ == "__main__":\n    main(EXPERIMENT, Robotarium)\n',
        ]
    )


def _split_imports(module: ModuleType) -> tuple[list[str], str]:
    """A module's imports from outside Covey, and the source that follows its imports."""
    source = inspect.getsource(module)
    imports = [node for node in ast.parse(source).body if isinstance(node, ast.Import | ast.ImportFrom)]
    lines = [ast.unparse(node) for node in imports]
    body = "\n".join(source.splitlines()[imports[-1].end_lineno :]).strip("\n") + "\n"
    return [line for line in lines if not line.startswith("from covey")], body
