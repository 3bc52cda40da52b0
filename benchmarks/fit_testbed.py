"""Fits the `testbed` preset to one public recording of a real robot, and tests it on another.

Usage: fit_testbed.py SLAM NURSE, which are checkouts of N8BWert/robotarium-slam and
kevinkawchak/robotarium-nurse-patient-study. It reads their data, and runs none of their code.
"""

import argparse
import re
from pathlib import Path

import jax
import numpy as np
from common import report, save
from scipy.ndimage import uniform_filter1d

from covey.sim.presets import PRESETS, Disturbances
from covey.sim.robots import TICK
from covey.sim.sensors import noisy
from covey.testbeds.identification import (
    displacements,
    exact_ranges,
    fit_encoders,
    fit_pose_noise,
    fit_ranges,
    range_log_density,
)
from covey.testbeds.robotarium.constants import ARENA, ROBOT

# These are facts of the script that made the recordings.
PERIOD = 1 / 15
WAYPOINT_SAMPLES = 150  # after which the robot gets a new waypoint
POINT_REACH, SPEED_LIMIT = 0.05, 0.1 * np.cos(np.pi / 8)  # the point ahead has its velocity in an octagon
NO_SEGMENTS = np.zeros((0, 2, 2))


def parked(seed):
    """The poses of the nine robots that stand still. They were not saved, but follow from the script's seed."""
    random, places = np.random.RandomState(seed), np.zeros((1, 2))
    while len(places) < 10:
        place = (random.rand(2) - 0.5) * (2.7, 1.5)
        if np.linalg.norm(places - place, axis=1).min() >= 0.5:
            places = np.vstack([places, place])
    return np.column_stack([places, np.pi * (2 * random.rand(10) - 1)])[1:]


class Recording:
    """One robot drives among nine parked ones. Its first pose and counts come before its first ranges."""

    def __init__(self, folder):
        names = "gt_trajectories", "encoder_readings", "distance_readings", "trajectory_estimate"
        arrays = (np.load(folder / f"{name}.npy", allow_pickle=False).swapaxes(1, 2) for name in names)
        self.name, (self.poses, self.counts, self.ranges, self.believed) = folder.name, arrays
        x, y, heading = np.moveaxis(self.poses[1:, :, None], -1, 0)
        origins, angles = np.array(ROBOT.ray_origins) @ (1, 1j), np.array(ROBOT.ray_angles)
        from_centre = ROBOT.sensing_centre + origins + self.ranges * np.exp(1j * angles)
        self.ends = x + 1j * y + np.exp(1j * heading) * from_centre
        # The seed was not saved either, so take the one whose robots the rays end at.
        self.matches = [(self.to_parked(seed)[self.ranges >= 0] < 0.1).mean() for seed in range(100)]
        self.seed = int(np.argmax(self.matches))
        self.team = np.hstack([self.poses[1:], np.tile(parked(self.seed), (len(self.ranges), 1, 1))])

    def to_parked(self, seed):
        return np.abs(self.ends[..., None] - parked(seed)[:, :2] @ (1, 1j)).min(axis=-1)

    def exact(self, spread=0.0):
        return exact_ranges(ROBOT, self.team, NO_SEGMENTS, spread, 1)

    def stale(self):
        return (np.diff(self.counts, axis=0) == 0).all(axis=-1).mean()


def step_latency(recording):
    """No commands were saved, but they jump at each new waypoint. This is the mean delay of the response, in ticks."""
    velocities = displacements(recording.poses)[..., 0].T * (1, POINT_REACH)
    jumps = np.array([velocities[k - 3 : k + 7] for k in range(WAYPOINT_SAMPLES + 1, 2490, WAYPOINT_SAMPLES)])
    before, after = jumps[:, :4].mean(axis=1, keepdims=True), jumps[:, -2:].mean(axis=1, keepdims=True)
    response = ((jumps - before) * (after - before)).sum(axis=(0, 2)) / ((after - before) ** 2).sum()
    return (1 - response[3:]).sum() * PERIOD / TICK


def gains(recording):
    """The robot mostly drives at its script's limit, so its speed there shows its gain, ahead and in a turn."""
    speed, turn = uniform_filter1d(displacements(recording.poses)[:, 4:, 0], 3) / PERIOD
    own = speed + 1j * POINT_REACH * turn
    sides = np.exp(1j * (recording.believed[:-4, :, 2] - np.pi / 4 * np.arange(8)))  # as of when it was commanded
    share, turning = (own[:, None] * sides).real.max(axis=1) / SPEED_LIMIT, np.abs(np.sin(np.angle(own)))
    kinds = {"speed_gain": turning < 0.2, "turn_gain": turning > 0.9}
    return {name: np.median(share[kind & (share > 0.8)]) for name, kind in kinds.items()}


def first_look(recording):
    """Against a thin ray, as the official simulator has it."""
    hit, expected = recording.ranges >= 0, recording.exact() >= 0
    false, ends = hit & ~expected, recording.ends
    outside = (np.abs(ends.real) > ARENA.half[0] + 0.1) | (np.abs(ends.imag) > ARENA.half[1] + 0.1)
    disagreements = [(hit[lag:] != expected[: len(hit) - lag]).mean() for lag in range(8)]
    return report(
        recording=recording.name,
        seed=recording.seed,
        hits_at_parked_robots=max(recording.matches),
        with_next_best_seed=sorted(recording.matches)[-2],
        hits=hit.mean(),
        thin_ray_hits=expected.mean(),
        missed=1 - hit[expected].mean(),
        empty_rays_that_hit=hit[~expected].mean(),
        hits_that_are_spurious=false[hit].mean(),
        spurious_near_a_robot=(recording.to_parked(recording.seed) < 0.2)[false].mean(),
        spurious_outside_arena=outside[false].mean(),
        ranges_lag_seconds=PERIOD * np.argmin(disagreements),
        stale=recording.stale(),
        **gains(recording),
    )


def fit(recording):
    return {
        **fit_pose_noise(ROBOT, recording.poses),
        "latency_ticks": step_latency(recording),
        **fit_ranges(ROBOT, recording.team, NO_SEGMENTS, recording.ranges),
        **fit_encoders(ROBOT, recording.poses, recording.counts, PERIOD),
    }


def test(recording, name, world):
    """What a world predicts of a recording."""
    exact, hit = recording.exact(world.ray_spread), recording.ranges >= 0
    chance = np.where(exact >= 0, 1 - world.ray_dropout, world.ray_spurious)
    errors = range_log_density(
        ROBOT, recording.ranges, np.abs(exact), world.ray_bias, world.ray_noise, world.ray_outliers
    )
    density = np.where(exact >= 0, np.exp(errors), 1 / ROBOT.max_range)
    likelihood = np.maximum(np.where(hit, chance * density, 1 - chance), 1e-3)  # or one impossible reading decides it
    counted = np.diff(recording.counts[:, 0])[:, 0] / ROBOT.counts_per_metre / world.encoder_base
    drift = counted - np.unwrap(recording.poses[:, 0, 2])
    return report(
        tested_on=recording.name,
        world=name,
        hits=float((noisy(ROBOT, exact, world, jax.random.key(0)) >= 0).mean()),
        log_likelihood=np.log(likelihood).mean(),
        stale=world.encoder_stale ** (PERIOD / TICK),
        heading_error_in_10_s=np.sqrt(np.mean((drift[150:] - drift[:-150]) ** 2)),
    )


def console_log(path):
    """These hold no pose and no reading, so nothing can be fitted to them."""
    text = path.read_text(encoding="utf-8")
    began, ready = map(float, re.findall(r"\[(\d+\.\d+)\]", text)[:2])
    return report(log=path.stem, start_up_seconds=ready - began, collided="Collision Detected" in text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slam", type=Path)
    parser.add_argument("nurse", type=Path)
    paths = parser.parse_args()
    fitted_on, held_out = recordings = [Recording(paths.slam / "data" / name) for name in ("slam15", "slam16")]
    rows, fits = [first_look(x) for x in recordings], {x.name: fit(x) for x in recordings}
    rows += [report(fitted_on=name, **values) for name, values in fits.items()]
    worlds = {"default": Disturbances(), "testbed": Disturbances(**PRESETS["testbed"])}
    worlds |= {f"fitted on {name}": Disturbances(**values) for name, values in fits.items()}
    rows += [test(x, name, world) for x in (held_out, fitted_on) for name, world in worlds.items()]
    rows += [console_log(path) for path in sorted(paths.nurse.glob("10Runs_11Jun26/logs/Run*.txt"))]
    save("fit-testbed", rows)


if __name__ == "__main__":
    main()
