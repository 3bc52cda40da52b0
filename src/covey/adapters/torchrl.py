"""Any task as a batched TorchRL environment."""

from typing import Any

from covey.adapters import vector
from covey.adapters.vector import VectorEnv, VectorStep
from covey.config.registry import ClassLike
from covey.errors import require_extra

require_extra("torchrl", "torchrl")

# pyright: reportMissingImports=false
import torch
from tensordict import TensorDict, TensorDictBase
from torchrl.data import Binary, Bounded, Categorical, Composite, Unbounded
from torchrl.envs import EnvBase


def make(task: ClassLike, envs: int = 256, *, seed: int = 0, features: bool = False, **options: Any) -> "TorchRLEnv":
    """Make a task into a TorchRL `EnvBase` with the batch size `[envs]`. This needs the extra `torchrl`.

    The arguments are those of `covey.adapters.vector.make`.
    """
    return TorchRLEnv(vector.make(task, envs, seed=seed, features=features, arrays="torch", **options))


class TorchRLEnv(EnvBase):
    """A task in TorchRL's form for several agents, on the CPU.

    Each side is a group, and a cooperative task has the one group `agents`. A group has `action`, `reward`,
    `observation`, `action_mask` if the task has one, and `info`, which holds the task's signals. The root has `done`,
    `terminated`, `truncated`, and `info` with the metrics and the safety counts.

    Attributes:
        group_map: The names of each group's agents, which are `agent_0`, `agent_1` and so on.
        horizon: The greatest number of time steps in an episode.
    """

    def __init__(self, batch: VectorEnv) -> None:
        super().__init__(device="cpu", batch_size=torch.Size([batch.envs]))
        self._batch, self._next_seed, self.horizon = batch, None, batch.env.horizon
        self._rows = batch.sides or {"agents": list(range(batch.robots))}
        self.group_map = {group: [f"agent_{robot}" for robot in rows] for group, rows in self._rows.items()}
        self._order = torch.tensor([robot for rows in self._rows.values() for robot in rows]).argsort()
        teams = {group: torch.Size([batch.envs, len(rows)]) for group, rows in self._rows.items()}

        def action(team: Any) -> Any:
            return Categorical(batch.moves, team) if batch.moves else Bounded(-1, 1, torch.Size([*team, 2]))

        def by_group(name: str, spec: Any) -> Any:
            groups = {group: Composite({name: spec(team)}, shape=team) for group, team in teams.items()}
            return Composite(groups, shape=self.batch_size)

        self.action_spec = by_group("action", action)
        self.reward_spec = by_group("reward", lambda team: Unbounded(torch.Size([*team, 1])))
        flag = Categorical(2, torch.Size([batch.envs, 1]), dtype=torch.bool)
        self.done_spec = Composite(
            {x: flag.clone() for x in ("done", "terminated", "truncated")}, shape=self.batch_size
        )
        self.observation_spec = _spec_of(self._observed(example := batch.blank(), example.observation))

    def _set_seed(self, seed: int | None) -> None:
        self._next_seed = None if seed is None else seed % 2**31

    def _reset(self, tensordict: TensorDictBase | None, **keywords: Any) -> TensorDictBase:
        where = None if tensordict is None else tensordict.get("_reset", None)
        if where is None or where.all():
            step, self._next_seed = self._batch.reset(self._next_seed), None
        else:
            step = self._batch.reset(where=where.reshape(-1))
        return self._shown(step, step.observation)

    def _step(self, tensordict: TensorDictBase) -> TensorDictBase:
        actions = torch.cat([tensordict[group, "action"] for group in self._rows], dim=1)
        step = self._batch.step(actions[:, self._order])
        result = self._shown(step, step.final_observation)
        for group, rows in self._rows.items():
            result[group, "reward"] = step.reward[:, rows, None]
        flags = {"terminated": step.terminated, "truncated": step.truncated, "done": step.terminated | step.truncated}
        return result.update({name: x[:, None] for name, x in flags.items()})

    def _shown(self, step: VectorStep, observation: Any) -> TensorDictBase:
        if step.action_mask is not None:  # so that `rand_action` and exploration draw only allowed moves
            for group, rows in self._rows.items():
                spec: Any = self.full_action_spec[group, "action"]
                spec.update_mask(step.action_mask[:, rows])
        return self._observed(step, observation)

    def _observed(self, step: VectorStep, observation: Any) -> TensorDictBase:
        """After an episode's last time step, the mask is already that of the next episode."""

        def group(rows: list[int]) -> TensorDictBase:
            own = {"observation": observation} | ({} if step.action_mask is None else {"action_mask": step.action_mask})
            own = {name: x[:, rows] for name, x in own.items()}
            info = {name: x[:, rows].reshape(len(x), len(rows), -1) for name, x in step.signals.items()}
            return TensorDict(own | ({"info": info} if info else {}), (self._batch.envs, len(rows)))

        info = {name: x[:, None].float() for name, x in step.metrics.items()}
        return TensorDict({name: group(rows) for name, rows in self._rows.items()} | {"info": info}, self.batch_size)


def _spec_of(value: Any) -> Any:
    if isinstance(value, TensorDictBase):
        return Composite({name: _spec_of(x) for name, x in value.items()}, shape=value.batch_size)
    return Binary(shape=value.shape, dtype=torch.bool) if value.dtype == torch.bool else Unbounded(value.shape)
