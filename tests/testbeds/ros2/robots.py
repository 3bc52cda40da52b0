"""Robots in MuJoCo, which an exported node drives over ROS 2 topics. `test_node.py` runs this in its own network.

The node runs on the simulated clock, which waits for its commands. So a busy machine changes no result.
"""

import json
import math
import pickle
import runpy
import signal
import socket
import subprocess
import sys
import time
from functools import partial, reduce
from pathlib import Path

assert [name for _, name in socket.if_nameindex()] == ["lo"], "Discovery multicasts, so only loopback may exist."

import numpy as np  # noqa: E402
import rclpy  # noqa: E402
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped, Twist, TwistStamped  # noqa: E402
from nav_msgs.msg import Odometry  # noqa: E402
from rclpy.qos import qos_profile_sensor_data  # noqa: E402
from rclpy.time import Time  # noqa: E402
from rosgraph_msgs.msg import Clock  # noqa: E402
from sensor_msgs.msg import LaserScan  # noqa: E402
from std_msgs.msg import Empty  # noqa: E402
from std_srvs.srv import Trigger  # noqa: E402
from visualization_msgs.msg import MarkerArray  # noqa: E402

PATIENCE, TICK_NS = 120, 33_000_000
POSES = [PoseStamped, PoseWithCovarianceStamped, Odometry]
COMMANDS = [TwistStamped, Twist, TwistStamped]
ODOMETRY_START = (1.0, 2.0, 0.5)


class Robots:
    def __init__(self, package, room, start):
        self.node, self.room, self.start, self.ticks = rclpy.create_node("robots"), room, start, 1
        self.commands, self.heard, self.scenes, self.change = np.zeros((3, 2)), np.zeros(3, int), [], lambda i, x: x
        sensor = partial(self.node.create_publisher, qos_profile=qos_profile_sensor_data)
        self.poses = [sensor(kind, f"/robot{i}/pose") for i, kind in enumerate(POSES)]
        self.scans = [sensor(LaserScan, f"/robot{i}/scan") for i in range(3)]
        self.clock, self.stop = self.node.create_publisher(Clock, "/clock", 10), sensor(Empty, "/team/stop")
        self.services = {name: self.node.create_client(Trigger, f"/team/{name}") for name in ("start", "stop")}
        self.node.create_subscription(MarkerArray, "/team/scene", self.scenes.append, 1)
        text = (package / "config" / "params.yaml").read_text()
        for old, new in {
            "pose_types: PoseStamped": f"pose_types: {[x.__name__ for x in POSES]}",
            "command_types: TwistStamped": f"command_types: {[x.__name__ for x in COMMANDS]}",
            "# odometry_starts: [0.0, 0.0, 0.0, 1.0, 0.0, 0.0]": f"odometry_starts: {[0.0] * 6 + [*ODOMETRY_START]}",
            "use_sim_time: false": "use_sim_time: true",
        }.items():
            assert old in text
            text = text.replace(old, new)
        (package / "mine.yaml").write_text(text)
        self.package = package
        room.place(start)

    def launch(self, sabotage=""):
        code = (
            "import sys; sys.modules.update(dict.fromkeys(['jax', 'covey', 'scipy', 'matplotlib']))\n"
            f"from {self.package.name} import node\n{sabotage}\nnode.main()"
        )
        command = [sys.executable, "-c", code, "--ros-args", "--params-file", "mine.yaml"]
        self.process = subprocess.Popen(command, cwd=self.package, stdout=sys.stderr)
        self.until(lambda: all(x.service_is_ready() for x in self.services.values()))
        self.until(lambda: all(x.get_subscription_count() for x in [*self.poses, *self.scans, self.clock, self.stop]))

    def listen(self):
        for robot, kind in enumerate(COMMANDS):
            self.node.create_subscription(kind, f"/robot{robot}/cmd_vel", partial(self.obey, robot), 10)

    def obey(self, robot, message):
        twist = getattr(message, "twist", message)
        self.commands[robot], self.heard[robot] = (twist.linear.x, twist.angular.z), self.heard[robot] + 1

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline
            rclpy.spin_once(self.node, timeout_sec=0.01)

    def call(self, name):
        self.until((future := self.services[name].call_async(Trigger.Request())).done)
        return future.result().message

    def tick(self, answered=True):
        self.ticks += 1
        stamp, heard = Time(nanoseconds=self.ticks * TICK_NS).to_msg(), self.heard.copy()
        for robot, (x, y, yaw) in enumerate(self.room.poses().tolist()):
            message, scan = POSES[robot](), LaserScan(angle_increment=math.tau / 360, range_max=8.0, ranges=[5.0] * 360)
            if POSES[robot] is Odometry:
                place = complex(x - ODOMETRY_START[0], y - ODOMETRY_START[1]) * np.exp(-1j * ODOMETRY_START[2])
                x, y, yaw = float(place.real), float(place.imag), yaw - ODOMETRY_START[2]
            pose = getattr(message.pose, "pose", message.pose)
            pose.position.x, pose.position.y = x, y
            pose.orientation.z, pose.orientation.w = math.sin(yaw / 2), math.cos(yaw / 2)
            message.header.stamp, message.header.frame_id, scan.header.stamp, scan.ranges[90] = stamp, "map", stamp, 1.5
            self.scans[robot].publish(scan)
            if message := self.change(robot, message):
                self.poses[robot].publish(message)
        self.clock.publish(Clock(clock=stamp))
        if answered:
            self.until(lambda: (self.heard > heard).all())
        else:
            deadline = time.monotonic() + 0.02
            self.until(lambda: time.monotonic() > deadline)
        self.room.drive(self.commands)

    def begin(self, reply="Started"):
        """Ask until the node gives this reply, as discovery and the first poses take a while."""
        self.until(lambda: self.tick(answered=False) or reply in self.call("start"))

    def ticks_to_stop(self, fault):
        self.change = lambda _, message: message
        self.room.place(self.start)
        for _ in range(2):  # so that no pose from before is still on its way
            self.call("stop"), self.tick(answered=False)
        self.begin()
        for _ in range(20):
            self.tick()
        assert self.commands.any(axis=1).all()
        began, ending = self.ticks, fault()
        while ending is None and self.commands.any() and self.ticks < began + 30:
            self.tick()
        self.until(lambda: ending is None or not self.commands.any())
        return self.ticks - began

    def altering(self, alter):
        def change(robot, message):
            return message if robot else alter(message)

        return lambda: setattr(self, "change", change)


def setting(path, value):
    def alter(message):
        *parents, name = path.split(".")
        setattr(reduce(getattr, parents, message), name, value)
        return message

    return alter


def scenarios(robots):
    robots.launch()
    robots.room.place(robots.start[[0, 0, 2]] + [(0, 0, 0), (0.2, 0, 0), (0, 0, 0)])
    robots.room.drive, drive = lambda _: None, robots.room.drive  # or the contact would part them
    robots.change = lambda robot, message: robot != 1 and message
    robots.begin("Nothing has come on /robot1/pose")
    robots.change = lambda robot, message: message
    robots.begin("No robot listens")
    robots.listen()
    robots.begin("Two robots touch")
    robots.room.drive = drive
    yield "commands before the start", int(robots.heard.sum())

    robots.room.place(robots.start)
    robots.begin()
    while not (robots.package / "result.npy").exists():
        robots.tick()
    yield "touched", robots.room.touched
    yield "markers", sorted({marker.ns for marker in robots.scenes[-1].markers})

    faults = {
        "silent": robots.altering(lambda _: None),
        "frozen": robots.altering(setting("header.stamp", Time(seconds=1).to_msg())),
        "not finite": robots.altering(setting("pose.position.x", math.nan)),
        "no quaternion": robots.altering(setting("pose.orientation.w", 5.0)),
        "another frame": robots.altering(setting("header.frame_id", "odom")),
        "jump": robots.altering(setting("pose.position.y", 50.0)),
        "service": lambda: robots.call("stop"),
        "topic": lambda: robots.stop.publish(Empty()) or True,
        "signal": lambda: robots.process.send_signal(signal.SIGTERM) or True,
    }
    yield "ticks to stop", {name: robots.ticks_to_stop(fault) for name, fault in faults.items()}
    yield "status after the signal", robots.process.wait(PATIENCE)

    robots.until(lambda: not robots.clock.get_subscription_count())
    robots.launch(
        "step = node.Controller.step\nnode.Controller.step = lambda x, *y, **z: "
        "step(x, *y, **z) + 0 // (len(x.ticks) < 25)"
    )
    yield "ticks to stop after an exception", robots.ticks_to_stop(lambda: None)
    yield "status after the exception", robots.process.wait(PATIENCE)


if __name__ == "__main__":
    package, (env, start) = Path(sys.argv[1]), pickle.loads(Path(sys.argv[2]).read_bytes())
    room = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "in_mujoco.py"))["Room"](env)
    rclpy.init()
    robots = Robots(package, room, start)
    try:
        print(json.dumps(dict(scenarios(robots))))
    finally:
        robots.process.kill()
