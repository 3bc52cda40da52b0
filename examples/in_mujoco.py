"""Drives an exported controller in MuJoCo, on robots with wheels, friction and contacts. It needs `pip install mujoco`.

python in_mujoco.py RUN [EPISODES]
"""

import runpy
import sys
import tempfile
from collections import deque
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np

TICK, SUBSTEPS = 0.033, 11
WHEEL_MASS, MOTOR_MASS = 0.05, 0.25  # beside a body of 1 kg. A geared motor's inertia acts as a mass on the rim
SERVO_SECONDS = 0.015  # a quicker speed loop would be unstable at this time step


class Body(NamedTuple):
    spec: mujoco.MjSpec
    wheels: np.ndarray  # [actuators, 3], from (vx, vy, w) to each wheel's radians a second
    pairs: tuple[str, ...] = ()  # the wheels that roll freely along their axles


def from_figures(robot):
    """A cylinder on two wheels and two casters, or on four omni wheels. Motors lag, and have a limit on torque."""
    size, wheel = robot.radius, robot.wheel_radius or robot.radius / 4
    angles = np.radians([45, 135, 225, 315] if robot.holonomic else [90, 270])
    reach = (robot.wheel_base or 1.5 * size) / 2
    mass = 1 + len(angles) * WHEEL_MASS + 2 * (0.4 * WHEEL_MASS + MOTOR_MASS)
    gain, torque = mass * wheel**2 / 2 / SERVO_SECONDS, mass * min(robot.max_acceleration, 100) * wheel / 2
    torque, lag = torque * (0.5**0.5 if robot.holonomic else 1), max(robot.lag - SERVO_SECONDS, 1e-4)
    parts, motors = [], []
    for index, (x, y) in enumerate(zip(np.cos(angles), np.sin(angles), strict=True)):
        shape = (
            f'type="capsule" size="{wheel} {wheel / 20}" zaxis="{x} {y} 0"' if robot.holonomic else f'size="{wheel}"'
        )
        parts.append(
            f'<body pos="{reach * x} {reach * y} {wheel}">'
            f'<joint name="w{index}" axis="{x} {y} 0" armature="{MOTOR_MASS * wheel**2}"/>'
            f'<geom name="w{index}" {shape} mass="{WHEEL_MASS}" contype="0" conaffinity="1"/></body>'
        )
        motors.append(
            f'<general joint="w{index}" dyntype="filterexact" dynprm="{lag}" gainprm="{gain}" '
            f'biastype="affine" biasprm="0 0 {-gain}" forcerange="{-torque} {torque}"/>'
        )
    for x in () if robot.holonomic else (-0.7 * size, 0.7 * size):
        caster = f'pos="{x} 0 {wheel / 2}" size="{wheel / 2}"'
        parts.append(f'<geom {caster} mass="0" contype="0" condim="1" priority="1"/>')
    text = f"""<mujoco><worldbody><body><freejoint/>
        <inertial pos="0 0 {wheel}" mass="1" diaginertia="{size**2 / 3} {size**2 / 3} {size**2 / 2}"/>
        <geom type="cylinder" pos="0 0 0.11" size="{size} 0.1" contype="2" conaffinity="2"/>{"".join(parts)}
        </body></worldbody><actuator>{"".join(motors)}</actuator></mujoco>"""
    wheels = np.column_stack([np.sin(angles), -np.cos(angles), np.full(len(angles), -reach)]) / wheel
    return Body(mujoco.MjSpec.from_string(text), wheels, tuple(f"w{index}" for index in range(4) if robot.holonomic))


def boxes_of(arena):
    """The centre and the half sizes of each wall. On a map, a wall is a run of cells beside the free space."""
    if not arena.walls:
        x, y = arena.half
        return [*(((s * (x + 0.1), 0), (0.1, y)) for s in (-1, 1)), *(((0, s * (y + 0.1)), (x, 0.1)) for s in (-1, 1))]
    free, cell, corner = arena.walls.map.free, arena.walls.map.cell, np.array(arena.walls.map.corner)
    beside = ~free & np.any([np.roll(free, step, axis) for step in (-1, 1) for axis in (0, 1)], axis=0)
    ends = np.argwhere(np.diff(np.pad(beside, [(0, 0), (1, 1)]), axis=1)).reshape(-1, 4)
    return [
        (corner + cell * np.array([(a + b) / 2, row + 0.5]), (cell * (b - a) / 2, cell / 2)) for row, a, _, b in ends
    ]


class Room:
    """The robots and the walls of a Covey environment."""

    def __init__(self, env, build=from_figures):
        spec = mujoco.MjSpec()
        spec.option.timestep, spec.option.integrator = TICK / SUBSTEPS, mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        spec.option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
        spec.worldbody.add_geom(name="floor", type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
        for centre, half in boxes_of(env.world.arena):
            spec.worldbody.add_geom(
                type=mujoco.mjtGeom.mjGEOM_BOX, pos=[*centre, 0.25], size=[*half, 0.25], contype=2, conaffinity=2
            )
        self.bodies = [build(model.low) for model in env.world.models.dealt(env.robots)]
        for index, body in enumerate(self.bodies):
            spec.attach(body.spec, prefix=f"{index}/", frame=spec.worldbody.add_frame())
            for name in body.pairs:  # a contact's first tangent lies along its capsule
                spec.add_pair(geomname1="floor", geomname2=f"{index}/{name}", friction=[0.01, 1, 0, 0, 0])
        self.model = spec.compile()
        self.data, self.touched = mujoco.MjData(self.model), 0
        self.places = self.model.jnt_qposadr[self.model.jnt_type == mujoco.mjtJoint.mjJNT_FREE][:, None] + np.arange(7)

    def place(self, poses):
        mujoco.mj_resetData(self.model, self.data)
        (x, y, heading), zero = np.transpose(poses), np.zeros(len(poses))
        self.data.qpos[self.places] = np.transpose([x, y, zero, np.cos(heading / 2), zero, zero, np.sin(heading / 2)])
        self.touched = 0

    def poses(self):
        x, y, _, w, i, j, k = self.data.qpos[self.places].T
        return np.column_stack([x, y, np.arctan2(2 * (w * k + i * j), 1 - 2 * (j * j + k * k))])

    def drive(self, commands):
        """One tick of (v, w) or (vx, vy, w). `touched` counts the substeps with a contact other than with the floor."""
        commands = commands if commands.shape[1] == 3 else np.insert(commands, 1, 0, axis=1)
        self.data.ctrl = np.concatenate([body.wheels @ x for body, x in zip(self.bodies, commands, strict=True)])
        for _ in range(SUBSTEPS):
            mujoco.mj_step(self.model, self.data)
            self.touched += bool(self.data.contact.geom1.any())  # the floor is geom 0, and a plane always comes first


def play(room, controller, latency=2, noise=0.001):
    """One episode, in which commands take `latency` ticks and poses have this noise. Returns the controller's score."""
    rng, queue = np.random.default_rng(controller.number), deque([np.zeros((len(controller.start), 2))] * latency)
    room.place(controller.start)
    while not controller.done:
        queue.append(controller.step(room.poses() + rng.normal(0, noise, controller.start.shape)))
        room.drive(queue.popleft())
    return controller.score() | {"touched": room.touched}


if __name__ == "__main__":
    import covey

    policy = covey.load(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        module = runpy.run_path(str(covey.export(policy, Path(folder, "controller.py"), target="python").path))
    room = Room(policy.env)
    for episode in range(int(sys.argv[2]) if sys.argv[2:] else 3):
        print(play(room, module["Controller"](episode)))
