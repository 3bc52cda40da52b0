"""A ROS 2 node that drives a team with the controller beside it. config/params.yaml explains its parameters.

It moves nothing until it has every pose, the start is legal, every robot listens, and the service ~/start is called.
A stale or invalid pose, the service or topic ~/stop, a signal or an exception stops every robot and ends the episode.
"""

import math
import signal
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import rclpy
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped, Twist, TwistStamped
from nav_msgs.msg import Odometry
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Imu, LaserScan
from std_msgs.msg import Empty
from std_srvs.srv import Trigger
from visualization_msgs.msg import MarkerArray

from .controller import Controller
from .markers import markers

POSE_TYPES = {kind.__name__: kind for kind in (PoseStamped, PoseWithCovarianceStamped, Odometry)}
COMMAND_TYPES = {kind.__name__: kind for kind in (Twist, TwistStamped)}
SENSOR_TYPES = {"ranges": LaserScan, "gyro": Imu}
LATEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)  # which hears reliable publishers too
STOP_TICKS = 30  # for which zeros are repeated, since a message may be lost
DRAW_TICKS = 6


class Feed:
    """The latest value on one topic. Its age is judged on the node's own clock, as other machines' may differ."""

    def __init__(self, topic: str, timeout: float) -> None:
        self.topic, self.timeout = topic, timeout
        self.value: Any = None
        self.stamp: Any = None
        self.heard, self.fault = -math.inf, ""

    def problem(self, now: float) -> str:
        if self.fault:
            return f"{self.topic} {self.fault}."
        if self.value is None:
            return f"Nothing has come on {self.topic}. Check its name and its type."
        return "" if 0 <= now - self.heard <= self.timeout else f"{self.topic} is stale."


class Team(Node):
    def __init__(self) -> None:
        super().__init__("team")
        experiment = Controller.experiment
        self.controller, self.driving, self.zeros_left = Controller(self.parameter("episode", 0)), False, 0
        self.robots, self.ticks, self.last_tick = len(experiment.radii), 0, 0.0
        self.frame, self.folder = self.parameter("frame", "map"), self.parameter("result_folder", ".")
        self.base_frames = self.each("base_frames", "base_link")
        self.timeout = float(self.parameter("pose_timeout", 0.2))
        self.odometry_starts = np.array(self.parameter("odometry_starts", None) or [], float)

        kinds = self.types("pose_types", "PoseStamped", POSE_TYPES)
        if Odometry in kinds and self.odometry_starts.shape != (3 * self.robots,):
            raise ValueError("Odometry has no common frame. Give odometry_starts: x, y and yaw for each robot in turn.")
        topics = self.topics("pose_topics", "pose")
        self.poses = [self.feed(x, kinds[i], partial(self.pose, i), self.timeout) for i, x in enumerate(topics)]
        readers, timeout = {"ranges": self.ranges, "gyro": self.gyro}, float(self.parameter("sensor_timeout", 0.5))
        self.sensors = {
            name: [
                self.feed(x, SENSOR_TYPES[name], readers[name], timeout) for x in self.topics(f"{name}_topics", name)
            ]
            for name in experiment.sensors
        }
        kinds, topics = (
            self.types("command_types", "TwistStamped", COMMAND_TYPES),
            self.topics("command_topics", "cmd_vel"),
        )
        self.wheels = [self.create_publisher(kind, topic, 1) for kind, topic in zip(kinds, topics, strict=True)]
        self.picture = self.create_publisher(MarkerArray, "~/scene", 1)
        self.create_service(Trigger, "~/start", self.on_start)
        self.create_service(Trigger, "~/stop", self.on_stop)
        for quality in (10, LATEST):  # a reliable stop is never lost, and a best-effort one is still heard
            self.create_subscription(Empty, "~/stop", lambda _: self.stop("Told to stop."), quality)
        self.create_timer(experiment.tick, self.on_tick)
        self.get_logger().info(
            f"Waiting. To begin: ros2 service call {self.resolve_service_name('~/start')} std_srvs/srv/Trigger"
        )

    def parameter(self, name: str, default: Any) -> Any:
        return self.declare_parameter(name, default, ParameterDescriptor(dynamic_typing=True, read_only=True)).value

    def each(self, name: str, default: Any) -> list[str]:
        """A parameter that has a value for each robot, or one for all."""
        values = [given] * self.robots if isinstance(given := self.parameter(name, default), str) else list(given)
        if len(values) != self.robots:
            raise ValueError(f"{name} needs an entry for each of the {self.robots} robots, and has {len(values)}.")
        return values

    def topics(self, name: str, leaf: str) -> list[str]:
        topics = self.each(name, [f"/robot{robot}/{leaf}" for robot in range(self.robots)])
        if len({self.resolve_topic_name(topic) for topic in topics}) < self.robots:
            raise ValueError(f"{name} must have a different topic for each robot.")
        return topics

    def types(self, name: str, default: str, known: dict[str, type]) -> list[type]:
        if unknown := set(names := self.each(name, default)) - set(known):
            raise ValueError(f"{name} has {', '.join(unknown)}. Choose from: {', '.join(known)}.")
        return [known[x] for x in names]

    def feed(self, topic: str, kind: type, read: Callable[[Any, Feed], Any], timeout: float) -> Feed:
        feed = Feed(topic, timeout)

        def receive(message: Any) -> None:
            stamp = (message.header.stamp.sec, message.header.stamp.nanosec)
            if any(stamp) and stamp == feed.stamp:  # a tracker that has lost a robot may repeat its last message
                return
            try:
                feed.value, feed.fault, feed.stamp, feed.heard = read(message, feed), "", stamp, self.now()
            except ValueError as error:
                feed.fault = str(error)
                if self.driving:
                    self.stop(feed.problem(self.now()))

        self.create_subscription(kind, topic, receive, LATEST)
        return feed

    def pose(self, robot: int, message: Any, feed: Feed) -> np.ndarray:
        pose = message.pose if isinstance(message, PoseStamped) else message.pose.pose
        x, y, q = pose.position.x, pose.position.y, pose.orientation
        if not (math.isfinite(x + y) and abs(math.hypot(q.x, q.y, q.z, q.w) - 1) < 0.1):
            raise ValueError("gave a pose that is not finite, or whose quaternion is not of length 1")
        yaw = math.atan2(2 * (q.w * q.z + q.x * q.y), q.w**2 + q.x**2 - q.y**2 - q.z**2)
        if isinstance(message, Odometry):
            left, up, turn = self.odometry_starts.reshape(-1, 3)[robot]
            cos, sin = math.cos(turn), math.sin(turn)
            x, y, yaw = left + cos * x - sin * y, up + sin * x + cos * y, math.remainder(yaw + turn, math.tau)
        elif message.header.frame_id.lstrip("/") not in ("", self.frame.lstrip("/")):
            raise ValueError(f"is in the frame {message.header.frame_id!r}, and the parameter frame is {self.frame!r}")
        experiment = self.controller.experiment
        possible = experiment.radii[robot] + 2 * experiment.speeds[robot] * self.timeout
        if self.driving and math.dist((x, y), feed.value[:2]) > possible:  # as when a tracker swaps two robots
            raise ValueError("jumped further than the robot can drive")
        return np.array([x, y, yaw])

    def ranges(self, scan: Any, _: Feed) -> np.ndarray:
        """The beam nearest to each of the policy's rays."""
        experiment, beams = self.controller.experiment, np.array(scan.ranges)
        angles = scan.angle_min + scan.angle_increment * np.arange(len(beams))
        errors = np.abs((angles - np.array(experiment.ray_angles)[:, None] + np.pi) % math.tau - np.pi)
        if not len(beams) or not errors.min(axis=1).max() <= max(abs(scan.angle_increment), 0.05):
            raise ValueError("does not cover the angles of the policy's rays")
        chosen = beams[errors.argmin(axis=1)]
        hit = (chosen > 0) & (chosen >= scan.range_min) & (chosen <= min(scan.range_max, experiment.max_range))
        return np.where(hit, chosen, np.where(chosen == -np.inf, 0, -1))  # REP 117: -inf is too near to measure

    def gyro(self, imu: Any, _: Feed) -> list[float]:
        return [imu.angular_velocity.z]

    def now(self) -> float:
        return self.get_clock().now().nanoseconds / 1e9

    def problem(self) -> str:
        """Why the team cannot drive now, or nothing if it can."""
        feeds = [*self.poses, *(feed for feeds in self.sensors.values() for feed in feeds)]
        deaf = (x.topic_name for x in self.wheels if not x.get_subscription_count())
        problems = [feed.problem(self.now()) for feed in feeds]
        return " ".join(filter(None, [*problems, *(f"No robot listens on {x}. Check command_types." for x in deaf)]))

    def on_start(self, _: Any, response: Any) -> Any:
        refusal = "The team is already driving." if self.driving else self.problem()
        if not (refusal := refusal or self.controller.illegal([feed.value for feed in self.poses])):
            self.controller, self.driving, self.last_tick = Controller(self.controller.number), True, self.now()
        response.success, response.message = not refusal, refusal or "Started."
        self.get_logger().info(response.message)
        return response

    def on_stop(self, _: Any, response: Any) -> Any:
        self.stop("Told to stop.")
        response.success, response.message = True, "Stopped."
        return response

    def on_tick(self) -> None:
        late, self.last_tick = self.now() - self.last_tick > self.timeout, self.now()
        if self.driving and (problem := "This node missed its ticks." if late else self.problem()):
            self.stop(problem)
        elif self.driving:
            readings = {name: [feed.value for feed in feeds] for name, feeds in self.sensors.items()}
            self.send(self.controller.step([feed.value for feed in self.poses], **readings))
            if self.controller.done:
                self.stop("The episode is over.")
        elif self.zeros_left:
            self.zeros_left -= 1
            self.send(np.zeros((self.robots, 2)))
        self.ticks += 1
        if self.ticks % DRAW_TICKS == 0 and self.picture.get_subscription_count():
            self.picture.publish(markers(self.controller, [feed.value for feed in self.poses], self.frame))

    def send(self, commands: np.ndarray) -> None:
        for publisher, frame, command in zip(self.wheels, self.base_frames, commands.tolist(), strict=True):
            message = twist = publisher.msg_type()
            if isinstance(message, TwistStamped):
                message.header.stamp, message.header.frame_id, twist = (
                    self.get_clock().now().to_msg(),
                    frame,
                    message.twist,
                )
            twist.linear.x, twist.linear.y, twist.angular.z = command[0], sum(command[1:-1], 0.0), command[-1]
            publisher.publish(message)

    def stop(self, reason: str) -> None:
        self.send(np.zeros((self.robots, 2)))
        was_driving, self.driving, self.zeros_left = self.driving, False, STOP_TICKS
        if was_driving:
            figures = ", ".join(f"{name} {value:.4g}" for name, value in self.controller.score().items())
            self.get_logger().info(f"Stopped. {reason} {figures}")
            self.get_logger().info(f"Saved {self.controller.save(self.folder)}")


def main() -> None:
    """rclpy's own signal handlers would shut the context down before the robots could be told to stop."""
    signals = []
    for name in {"SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP"} & set(dir(signal)):
        signal.signal(getattr(signal, name), lambda number, _: signals.append(number))
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        team, executor = Team(), SingleThreadedExecutor()
    except ValueError as error:
        sys.exit(str(error))
    executor.add_node(team)
    try:
        while not signals:
            executor.spin_once(timeout_sec=0.02)
    finally:
        try:
            if team.driving:
                team.stop("The node is ending.")
        finally:
            for _ in range(team.zeros_left // 3):  # on the wall's clock, which runs even if a simulated one has stopped
                team.send(np.zeros((team.robots, 2)))
                time.sleep(team.controller.experiment.tick)
            rclpy.shutdown()


if __name__ == "__main__":
    main()
