"""Many runs from one file."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

from covey import devices
from covey.api.process import REGISTRY, on_every_core
from covey.sweeps import sweep as sweeps
from covey.sweeps.sweep import Sweep, SweepProgress


@on_every_core
def sweep(
    file: str | PathLike,
    out: str | PathLike | None = None,
    *,
    workers: int | None = None,
    side_by_side: bool = False,
    progress: Callable[[SweepProgress], object] | None = None,
    scheduler: str | None = None,
    trust: bool = False,
) -> Sweep:
    """Train and score every run of a sweep file that `out` does not hold already. Unfinished ones carry on."""
    devices.start_sharing()  # planning uses JAX, which must leave a GPU to the workers
    home = Path("runs", Path(file).stem) if out is None else Path(out)
    return sweeps.sweep(REGISTRY, Path(file), home, workers, side_by_side, progress, scheduler, trust)
