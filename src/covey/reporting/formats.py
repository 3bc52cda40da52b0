"""An episode as a file: an animation, or a still with whole trails."""

import math
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image

from covey.errors import CoveyError
from covey.reporting.picture import Picture

FRAMES_PER_SECOND = 20
MAX_FRAMES = 200
TRAIL_TICKS = 360
FINAL_PAUSE_MS = 1500
STILLS = (".png", ".pdf", ".svg")


def writer(path: Path) -> Callable[[Picture, Path], None]:
    """The function that writes the format named by the path's suffix."""
    writers = {".gif": _gif, ".mp4": _mp4} | dict.fromkeys(STILLS, _still)
    suffix = path.suffix.lower()
    if suffix not in writers:
        raise CoveyError(f"Cannot tell what to draw from the name {path.name!r}. End it in {', '.join(writers)}.")
    if suffix == ".mp4" and not find_spec("av"):
        raise CoveyError("MP4 needs the package av. Run `pip install av`, or ask for a .gif.")
    return writers[suffix]


def check_still(path: Path) -> Path:
    if path.suffix.lower() not in STILLS:
        raise CoveyError(f"Cannot tell what to draw from the name {path.name!r}. End it in {', '.join(STILLS)}.")
    return path


def _frames(picture: Picture) -> Iterator[Image.Image]:
    stride = max(picture.stride, math.ceil(picture.last_tick / MAX_FRAMES))
    for tick in [*range(0, picture.last_tick, stride), picture.last_tick]:
        picture.show(tick, TRAIL_TICKS)
        yield picture.image()


def _gif(picture: Picture, path: Path) -> None:
    frames = list(_frames(picture))
    # All frames share one palette, so that what stands still is stored once and does not flicker.
    sample = np.concatenate([np.asarray(frame) for frame in frames[:: math.ceil(len(frames) / 8)]])
    palette = Image.fromarray(sample).quantize(255, Image.Quantize.MAXCOVERAGE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    durations = [1000 // FRAMES_PER_SECOND] * len(rest) + [FINAL_PAUSE_MS]
    first.save(path, save_all=True, append_images=rest, duration=durations, loop=0)


def _mp4(picture: Picture, path: Path) -> None:
    import av

    picture.figure.set_dpi(160)  # gives the even width and height that H.264 needs
    with av.open(path, "w") as container:
        width, height = picture.figure.canvas.get_width_height()
        stream = container.add_stream("h264", rate=FRAMES_PER_SECOND, width=width, height=height)
        for frame in _frames(picture):
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())


def _still(picture: Picture, path: Path) -> None:
    picture.show(picture.last_tick, picture.last_tick)
    picture.figure.savefig(path, dpi=200)
