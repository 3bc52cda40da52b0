"""All that a run needs to carry on as if it had never stopped, in one file."""

import json
import logging
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from covey.env.side import prefixed
from covey.runs import arrays, files, migrations
from covey.runs.arrays import Arrays
from covey.training.loop import LogRow

FOLDER = "checkpoints"


class Checkpoint(NamedTuple):
    train_state: Arrays  # weights, optimiser, replay, environments and keys
    log: list[LogRow]  # a row for each update so far
    settings: dict[str, Any]  # by dotted key

    def weights(self, sides: Iterable[str]) -> Arrays:
        """The weights of these sides' policies, under the names that they have in a finished run."""
        prefixes = {side: "params." + prefixed(side, ".", "policy.network.") for side in sides}
        return arrays.named({side: arrays.under(prefix, self.train_state) for side, prefix in prefixes.items()})


def save(run: Path, checkpoint: Checkpoint) -> None:
    """The previous checkpoint is kept, in case this one is damaged later. Older ones go once this one is written."""
    log = [row._asdict() for row in checkpoint.log]
    record = json.dumps({"format": migrations.FORMAT, "log": log, "settings": checkpoint.settings})
    content = {**checkpoint.train_state, "record": np.frombuffer(record.encode(), np.uint8)}
    path = run / FOLDER / f"{len(checkpoint.log):012}.safetensors"
    files.write(path, arrays.encode(content | {"checksum": np.asarray(_checksum(content), np.uint32)}))
    for old in [x for x in listed(run) if x < path][:-1]:
        old.unlink()


def listed(run: Path) -> list[Path]:
    """A run's checkpoint files, oldest first."""
    return sorted((run / FOLDER).glob("[0-9]*.safetensors"))


def latest(run: Path, set_aside: bool = False) -> Checkpoint | None:
    """The newest intact checkpoint. `set_aside` renames damaged ones, so that `save` never keeps one as its backup."""
    for path in reversed(listed(run)):
        try:
            return _read(path)
        except (OSError, ValueError, KeyError) as error:
            logging.getLogger("covey").warning(f"{path} is damaged, so it is skipped. ({error})")
            if set_aside:
                path.replace(path.with_suffix(".damaged"))
    return None


def _read(path: Path) -> Checkpoint:
    content = arrays.decode(path.read_bytes())
    if content.pop("checksum") != _checksum(content):
        raise ValueError("its checksum does not match")
    record = json.loads(content.pop("record").tobytes())
    state = migrations.upgraded(content, record.get("format", 2))
    return Checkpoint(state, [LogRow(**row) for row in record["log"]], record["settings"])


def _checksum(content: Arrays) -> int:
    checksum = 0
    for name in sorted(content):
        checksum = zlib.crc32(np.asarray(content[name]).tobytes(), checksum)
    return checksum
