"""An episode as a file: an animation, or a still with whole trails. This does not import JAX."""

import math
from collections.abc import Callable, Iterable, Iterator
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Protocol

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from covey.errors import CoveyError

FRAMES_PER_SECOND = 20
MAX_FRAMES = 200
TRAIL_TICKS = 360
FINAL_PAUSE_MS = 1500
STILLS = (".png", ".pdf", ".svg")
STILL_DPI = 200


class Drawing(Protocol):
    """An episode that can be drawn at any of its ticks, as a `Picture` can."""

    figure: Figure

    @property
    def last_tick(self) -> int: ...
    @property
    def stride(self) -> int: ...
    def show(self, tick: int, trail_ticks: int) -> None: ...
    def image(self) -> Image.Image: ...


def writer(path: Path) -> Callable[[Drawing, Path], None]:
    """The function that writes the format named by the path's suffix."""
    writers = dict.fromkeys(ANIMATIONS, _animation) | dict.fromkeys(STILLS, _still)
    suffix = path.suffix.lower()
    if suffix not in writers:
        raise CoveyError(f"Cannot tell the format from the name {path.name!r}. End it in {', '.join(writers)}.")
    if suffix == ".mp4" and not find_spec("av"):
        raise CoveyError("MP4 needs the package av. Run `pip install av`, or ask for a .gif.")
    return writers[suffix]


def check_still(path: Path) -> Path:
    if path.suffix.lower() not in STILLS:
        raise CoveyError(f"Cannot tell the format from the name {path.name!r}. End it in {', '.join(STILLS)}.")
    return path


def _frames(picture: Drawing) -> Iterator[Image.Image]:
    stride = max(picture.stride, math.ceil(picture.last_tick / MAX_FRAMES))
    for tick in [*range(0, picture.last_tick, stride), picture.last_tick]:
        picture.show(tick, TRAIL_TICKS)
        yield picture.image()


def _animation(picture: Drawing, path: Path) -> None:
    if (suffix := path.suffix.lower()) == ".mp4":
        picture.figure.set_dpi(160)  # gives the even width and height that H.264 needs
    ANIMATIONS[suffix](_frames(picture), path)


def _write_gif(images: Iterable[Image.Image], path: Path) -> None:
    frames = list(images)
    # All frames share one palette, so that what stands still is stored once and does not flicker.
    sample = np.concatenate([np.asarray(frame) for frame in frames[:: math.ceil(len(frames) / 8)]])
    palette = Image.fromarray(sample).quantize(255, Image.Quantize.MAXCOVERAGE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    durations = [1000 // FRAMES_PER_SECOND] * len(rest) + [FINAL_PAUSE_MS]
    first.save(path, save_all=True, append_images=rest, duration=durations, loop=0)


def _write_mp4(images: Iterable[Image.Image], path: Path) -> None:
    import av

    frames = iter(images)
    first = next(frames)
    with av.open(path, "w") as container:
        stream = container.add_stream("h264", rate=FRAMES_PER_SECOND, width=first.width, height=first.height)
        for frame in chain([first], frames):
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())


def _still(picture: Drawing, path: Path) -> None:
    picture.show(picture.last_tick, picture.last_tick)
    picture.figure.savefig(path, dpi=STILL_DPI)


ANIMATIONS = {".gif": _write_gif, ".mp4": _write_mp4}  # for frames that are already drawn
