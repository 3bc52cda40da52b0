"""The arena, the task's scene, the robots and their start poses, for RViz."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from geometry_msgs.msg import Point
from visualization_msgs.msg import Marker, MarkerArray

from .controller import Controller

KINDS = {"box": Marker.CUBE, "disc": Marker.CYLINDER, "label": Marker.TEXT_VIEW_FACING}
CIRCLE = np.array([(math.cos(turn), math.sin(turn)) for turn in np.linspace(0, math.tau, 33)]) / 2
OUTLINES = {"ring": CIRCLE, "line": np.array([(-0.5, -0.5), (0.5, 0.5)])}
SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]) / 2
GREY, WHITE, LAYER = (0.6, 0.6, 0.6, 1.0), (1.0, 1.0, 1.0, 1.0), 0.002  # a later group lies this much higher


def markers(controller: Controller, poses: Sequence[Any], frame: str) -> MarkerArray:
    made = list(_all(controller, poses))
    for number, marker in enumerate(made):
        marker.id, marker.header.frame_id = number, frame
    return MarkerArray(markers=[Marker(action=Marker.DELETEALL), *made])


def _all(controller: Controller, poses: Sequence[Any]) -> Iterator[Marker]:
    experiment, scene = controller.experiment, controller.scene()
    width, corners = min(experiment.radii) / 8, np.array(experiment.corners)
    yield _outline("arena", corners.mean(axis=0), SQUARE * np.ptp(corners, axis=0), GREY, width)
    for index, (form, texts) in enumerate(experiment.forms):
        for centre, size, colour, text in zip(*scene[4 * index : 4 * index + 4], strict=True):
            if form in OUTLINES:
                marker = _outline("scene", centre, OUTLINES[form] * size, colour, width)
            else:
                marker = _marker("scene", KINDS[form], centre, (*size, size[1] if texts else LAYER), colour)
                marker.text = texts[text] if texts else ""
            marker.pose.position.z = LAYER * index
            yield marker
    for name, colour, places in (("starts", GREY, controller.start), ("robots", WHITE, poses)):
        for robot, (pose, radius) in enumerate(zip(places, experiment.radii, strict=True)):
            if pose is not None:
                turned = np.array([[math.cos(pose[2]), math.sin(pose[2])], [-math.sin(pose[2]), math.cos(pose[2])]])
                yield _outline(name, pose, 2 * radius * np.vstack([CIRCLE, (0, 0)]) @ turned, colour, width)
                yield (label := _marker(name, Marker.TEXT_VIEW_FACING, pose, (radius,) * 3, colour))
                label.text = str(robot)


def _marker(group: str, kind: int, centre: Any, size: Sequence[float], colour: Any) -> Marker:
    marker = Marker(ns=group, type=kind, action=Marker.ADD)
    marker.pose.position.x, marker.pose.position.y, marker.pose.orientation.w = float(centre[0]), float(centre[1]), 1.0
    marker.scale.x, marker.scale.y, marker.scale.z = (max(abs(float(side)), 1e-6) for side in size)
    marker.color.r, marker.color.g, marker.color.b, marker.color.a = np.clip(colour, 0, 1).astype(float).tolist()
    return marker


def _outline(group: str, centre: Any, points: np.ndarray, colour: Any, width: float) -> Marker:
    marker = _marker(group, Marker.LINE_STRIP, centre, (width,) * 3, colour)
    marker.points = [Point(x=x, y=y) for x, y in points.astype(float).tolist()]
    return marker
