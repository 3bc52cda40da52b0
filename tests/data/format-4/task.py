from dataclasses import dataclass

import jax.numpy as jnp
import layout

from covey.tasks import Task, fields, lattices


@dataclass(frozen=True, kw_only=True)
class Gather(Task):
    name = "gather"
    headline = "distance"

    robots: int = 2
    horizon: int = 4

    def start(self, key):
        return lattices.scatter(key, lattices.FINE, self.robots), jnp.array(layout.TARGET)

    def advance(self, now, actions, key):
        return now, -self.metrics(now)["distance"]

    def observe(self, now):
        return fields.team_poses(now.poses) | {"target": fields.points(jnp.tile(now.state, (self.robots, 1)))}

    def metrics(self, now):
        return {"distance": jnp.linalg.norm(now.positions - now.state, axis=1).mean()}

    def scene(self, now):
        return []
