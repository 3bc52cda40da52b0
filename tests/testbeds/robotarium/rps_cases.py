"""Calls of whichever `rps` is importable. As a program, it records the official package's answers:

PYTHONPATH=CHECKOUT python tests/testbeds/robotarium/rps_cases.py VERSION OUT.npz
"""

import builtins
import contextlib
import inspect
import io
import random
import sys
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np

SEGMENTS = np.array([[[-1.0, 0.7], [1.0, 0.75]], [[0.6, -0.8], [0.65, 0.4]]])
V1_CONSTANTS = (
    "time_step robot_diameter wheel_radius base_length max_linear_velocity max_angular_velocity max_wheel_velocity "
    "robot_radius robot_length robot_width collision_offset collision_diameter boundaries"
)
MODULES = {
    1: "barrier_certificates barrier_certificates2 controllers graph misc transformations",
    2: "barrier_certificates controllers graph misc sensors transformations",
}


def module(name):
    return import_module(f"rps.{name}" if name.startswith("robotarium") else f"rps.utilities.{name}")


def seed(number):
    np.random.seed(number)
    random.seed(number)


def crowd(number, gap=0.23):
    """Six robots near the top right corner, with velocities that bring them together or to a wall."""
    rng = np.random.default_rng(number)
    places = gap * 1.3 * np.mgrid[:3, :2].reshape(2, -1) + rng.uniform(-0.02, 0.02, (2, 6))
    poses = np.vstack([[[1.42], [0.82]] - places, rng.uniform(-np.pi, np.pi, 6)])
    return poses, rng.uniform(-0.25, 0.25, (2, 6)), rng.uniform(-1, 1, (2, 6)) * [[0.25], [3]]


def functions(name):
    return {k: v for k, v in vars(module(name)).items() if inspect.isfunction(v) and k.startswith("create_")}


def varied(factory):
    """The factory's answer with its defaults, and with each number among them changed by another factor."""
    numbers = {k: v.default for k, v in inspect.signature(factory).parameters.items() if np.isscalar(v.default)}
    changed = {k: v * (0.9 if "limit" in k else 1.05 + 0.02 * i) for i, (k, v) in enumerate(numbers.items())}
    return factory(), factory(**{k: v for k, v in changed.items() if not k.startswith("max_num")})


def names(version):
    for name in ["robotarium", "robotarium_abc", *MODULES[version].split()]:
        scope = {}
        exec(f"from {module(name).__name__} import *", scope)
        yield name, sorted(x for x in scope if not x.startswith("_"))
        for key, value in scope.items():
            if inspect.isfunction(value) and "rps" in value.__module__ and not name.startswith("robotarium"):
                parameters = inspect.signature(value).parameters.values()
                yield key, [f"{x.name}={np.asarray(x.default).tolist()}" for x in parameters]


def mappings(version):
    poses, planar, _ = crowd(0)
    planar[:, 0], planar[:, 1], poses[2, :2] = 0, 0, (-2.5, 2.5)  # at rest, the sign of zero decides the turn
    for name, factory in functions("transformations").items():
        for i, made in enumerate(varied(factory)):
            first, *second = made if isinstance(made, tuple) else [made]
            yield f"{name} {i}", first(planar, poses)
            if second:
                yield f"{name} {i} states", second[0](poses, planar) if "uni_to_si" in name else second[0](poses)


def controllers(version):
    poses, planar, turns = crowd(1)
    offsets = np.vstack([planar, turns[1]]) * [4, 1, 0.3, 0.15, 0.08, 0.01]
    for name, factory in functions("controllers").items():
        if "controller" in name:
            states, rows = poses[: 2 if "_si_" in name else 3], 2 if "position" in name else 3
            for i, control in enumerate(varied(factory)):  # a hybrid controller remembers its phase
                yield f"{name} {i}", [control(states, (poses + x * offsets)[:rows]) for x in (1, 1.6, 3)]
    if version == 2:
        hybrid = module("controllers").create_pose_controller_hybrid()
        yield "given phases", np.vstack(hybrid(poses, poses + offsets, np.array([0.0, 1, 0, 1, 0, 1])))


def barriers(version):
    found = functions("barrier_certificates") | (functions("barrier_certificates2") if version == 1 else {})
    obstacles = np.array([[0.55, 1.1], [0.8, 0.25]])
    for name, factory in found.items():
        if "barrier" not in name:
            continue
        robust, single = "robust" in name or "drive" in name, "_si_" in name or "single" in name
        for i, barrier in enumerate(varied(factory)):
            poses, planar, unicycle = crowd(2 + i, 0.3 if robust else 0.16 if single else 0.27)
            arguments = [planar, poses[:2]] if single else [unicycle, poses]
            if "robust" in name or (
                i and name.endswith(("drive_barrier_certificate", "uni_barrier_certificate_with_boundary"))
            ):
                arguments.append(obstacles)
            yield f"{name} {i}", [np.asarray(barrier(*arguments)), arguments[0]]
    if version == 2:
        poses, planar, unicycle = crowd(4)
        certify = found["create_uni_barrier_certificate_with_boundary"]()
        yield "one robot", certify(9 * unicycle[:, :1], poses[:, :1])
        yield "fast to the right", found["create_si_barrier_certificate"]()(np.eye(2), np.eye(2))
        yield "own problem", module("barrier_certificates")._solve_qp(6, planar, np.tri(5, 12), np.full(5, -0.1))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            yield "far outside", certify(unicycle, 2 * poses)
            yield "NaN", certify(np.nan * unicycle, poses)
        yield "warnings", sum("QP failed" in str(x.message) for x in caught)


def helpers(version):
    graph, misc, (poses, planar, turns) = module("graph"), module("misc"), crowd(5)
    goals = poses + np.vstack([planar, turns[1]]) * [1, 0.3, 0.15, 0.1, 0.05, 0.01]
    seed(0)
    for name in ("completeGL", "lineGL", "cycleGL" if version == 2 else "cycle_GL"):
        yield name, getattr(graph, name)(5)
    for name in ("randomGL", "random_connectedGL"):
        yield name, [getattr(graph, name)(5, edges) for edges in (3, 0, 1, 50)]
    laplacian = graph.lineGL(4)
    yield "neighbours", [*graph.topological_neighbors(laplacian, 2), *graph.delta_disk_neighbors(poses, 2, 0.35)]
    yield "Laplacian afterwards", laplacian
    if version == 1:
        yield "starts", np.hstack([misc.generate_initial_conditions(8), misc.generate_initial_conditions(3, 0.5, 2, 1)])
        yield "at_pose", misc.at_pose(poses, goals)
        return
    yield "starts", np.hstack([misc.generate_random_poses(8), misc.generate_initial_poses(5)])
    yield "positions", misc.generate_random_positions(4, 0.3, 1, 2)
    yield "at_pose", np.hstack(misc.create_at_pose()(poses, goals))
    yield "at_position", np.hstack(misc.create_at_position(0.02)(poses, goals[:2]))
    yield "rotation_matrix", misc.rotation_matrix([0.3, -2])
    mounts, noise = module("robotarium").Robotarium.DISTANCE_SENSORS_ORIENTATION, (1.1, 0.05, 0.2, 0.2)
    sensors = module("sensors")
    yield "rays", sensors.simulate_distance_sensors(poses, SEGMENTS, mounts, 0.13, 0.02, *noise)
    yield "rays to segments", sensors.simulate_distance_sensors_without_robots(poses, SEGMENTS, mounts, *noise)


def readings(robots):
    getters = "distances distance_endpoints accelerations orientations magnetic_fields gyros encoders"
    return np.concatenate([getattr(robots, f"get_{x}")().ravel() for x in getters.split()])


def runs(version):
    """Three runs: within every limit, past the wheel limit, and into each other and out of the arena."""
    seed(1)
    options = {"skip_initialization": True, "use_distance_sensors": True, "obstacles": SEGMENTS} if version == 2 else {}
    for name, ticks, speed, turn in (("calm", 20, 0.1, 1), ("fast", 20, 0.3, 3), ("rejected", 300, 0.2, 0.02)):
        start = np.array([[-0.4, 0.4, 0.3], [0.02, 0, -0.5], [0, 3.13, -1.3]])
        robots = module("robotarium").Robotarium(
            number_of_robots=3, show_figure=False, sim_in_real_time=False, initial_conditions=start, **options
        )
        if version == 2:
            yield f"{name} first readings", readings(robots)
        for tick in range(ticks):
            poses = robots.get_poses()
            if tick % 2 == 0:  # a command holds until the next
                robots.set_velocities(np.array([2, 0, 1]), np.array([[speed, speed, speed / 2], [turn, -turn, 0]]))
            robots.step()
        yield f"{name} poses", [poses, start, robots.get_poses()]
        with contextlib.redirect_stdout(io.StringIO()) as text:
            robots.debug() if version == 2 else robots.call_at_scripts_end()
        verdicts = "No errors or warnings", "No hard errors", "Errors detected", "No errors in your simulation"
        yield f"{name} verdict", [any(x.startswith(y) for x in text.getvalue().splitlines()) for y in verdicts]
        counts = {k: sorted(v.items()) if isinstance(v, dict) else v for k, v in robots._errors.items()}
        yield f"{name} errors", [f"{k} {'' if k.endswith('string') else v}" for k, v in sorted(counts.items())]
        robots._errors.clear()  # the official version 1 shares them between its instances
        if version == 2:
            yield f"{name} readings", readings(robots)
            for sensor in ("encoder_readings", "accelerations", "gyros", "magnetometers", "orientations"):
                getattr(robots, f"simulate_{sensor}")()
            yield f"{name} second readings", readings(robots)
    constants = [x for x in dir(robots) if x.isupper()] if version == 2 else V1_CONSTANTS.split()
    yield from ((x, getattr(robots, x)) for x in constants)


def start_ups(version):
    for count, number in ((1, 0), (4, 1), (8, 2)) if version == 2 else [(5, 0)]:
        seed(number)
        robots = module("robotarium").Robotarium(number_of_robots=count, show_figure=False, sim_in_real_time=False)
        yield f"{count} poses", robots.get_poses()
        yield f"{count} draws", [np.random.rand(), random.random(), robots._iteration if version == 2 else 0]


GROUPS = {x.__name__: x for x in (names, mappings, controllers, barriers, helpers, runs, start_ups)}


def answers(version, group):
    return {f"{version}/{group}/{name}": np.array(value) for name, value in GROUPS[group](version)}


if __name__ == "__main__":
    version, out = int(sys.argv[1]), Path(sys.argv[2])
    for name in MODULES[version].split():
        module(name)  # importing them loosens the solver's tolerances
    import_module("cvxopt.solvers").options.update(reltol=1e-13, abstol=1e-13, feastol=1e-10, maxiters=200)
    if version == 1:  # one of its barriers calls quadprog by this name, and never imports it
        builtins.solver2 = import_module("quadprog")
    kept = dict(np.load(out)) if out.exists() else {}  # the other version's
    for group in GROUPS:
        kept |= answers(version, group)
    np.savez_compressed(out, **kept)
