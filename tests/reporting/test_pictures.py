import av
import jax
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image, ImageSequence

import covey
from covey.evaluation.episodes import record
from covey.reporting.formats import ANIMATIONS
from covey.reporting.painter import Painter
from covey.reporting.picture import Picture
from covey.tasks import shapes

SHORT = {"task.horizon": 3}


def colour_at(picture, point):
    pixels = np.asarray(picture.image())
    x, y = picture.figure.axes[0].transData.transform(point)
    return pixels[len(pixels) - 1 - int(y), int(x)] / 255


def test_robots_headings_zones_and_loads_are_where_they_should_be():
    policy = covey.load("warehouse")
    recording = record(policy, 0)
    picture = Picture(policy.env.task, recording)
    now = recording.states.state.now
    mid_arena = np.abs(now.poses[:, 0, 0]) < 1
    for loaded in (False, True):
        time = np.flatnonzero(mid_arena & (now.state.loaded[:, 0] == loaded))[0]
        picture.show(time * 30, trail_ticks=1)
        x, y, heading = np.asarray(now.poses[time, 0])
        ahead, behind, halo = ((x + d * np.cos(heading), y + d * np.sin(heading)) for d in (0.012, -0.04, 0.075))
        np.testing.assert_allclose(colour_at(picture, ahead), 1, atol=0.05)
        np.testing.assert_allclose(colour_at(picture, behind), shapes.GREEN, atol=0.05)
        assert (colour_at(picture, halo).mean() < 0.8) == loaded
    for corner, colour in [((1.58, -0.98), shapes.GREEN), ((1.58, 0.98), shapes.RED), ((-1.58, -0.98), shapes.RED)]:
        np.testing.assert_allclose(colour_at(picture, corner), 0.82 + 0.18 * colour, atol=0.02)


def test_an_image_does_not_depend_on_those_before_it():
    policy = covey.load("warehouse")
    recording = record(policy, 0)
    picture, whole = Picture(policy.env.task, recording), Picture(policy.env.task, recording)
    for tick, dpi in [(0, 100), (5, 100), (10, 100), (900, 100), (905, 100), (905, 100), (910, 60), (0, 60)]:
        for each in (picture, whole):
            each.figure.set_dpi(dpi)
            each.show(tick, 360)
        whole.figure.canvas.draw()
        expected = np.array(whole.figure.canvas.buffer_rgba())[..., :3]
        for each in (picture, whole):
            np.testing.assert_allclose(np.asarray(each.image(), int), expected, atol=2)


def test_a_gif_has_every_frame_even_if_nothing_moves(tmp_path):
    frames = np.full((4, 20, 30, 3), (209, 238, 230), np.uint8)
    frames[1:3, 3:9, 20:], frames[3, 15:, :4] = (200, 40, 40), 0
    ANIMATIONS[".gif"](map(Image.fromarray, frames), tmp_path / "a.gif")
    with Image.open(tmp_path / "a.gif") as gif:
        shown = [(np.asarray(x.convert("RGB")), x.info["duration"]) for x in ImageSequence.Iterator(gif)]
    np.testing.assert_array_equal([pixels for pixels, _ in shown], frames)
    assert [duration for _, duration in shown] == [50, 50, 50, 1500]


def test_numerals_are_centred_and_have_no_leading_zeros():
    numerals = shapes.numerals(np.zeros((4, 2)), np.array([107, 40, 0, -1]), digits=3)
    shown, x = np.array(numerals.colour[:, 3] > 0), np.array(numerals.centre[:, 0])
    for row, expected in zip(np.arange(12).reshape(4, 3), ["107", "40", "0", ""], strict=True):
        digits = sorted(row[shown[row]], key=lambda digit: x[digit])
        assert "".join(numerals.texts[numerals.text[digit]] for digit in digits) == expected
        assert x[digits].sum() == pytest.approx(0, abs=1e-6)
    painter = Painter(Figure().add_subplot(), shapes.forms([numerals]))
    painter.paint(jax.device_get(jax.tree.leaves(numerals)))
    artist, outlines, _ = painter.groups[0]
    assert [len(path) for path in artist.get_paths()[:3]] == [len(outlines[digit]) for digit in (7, 0, 1)]


@pytest.mark.parametrize("blank", ["", " ", "\t\n", "\u3000", "\u200b"])
def test_a_blank_label_draws_nothing(blank):
    labels, figure = shapes.labels(np.full((2, 2), 0.5), [blank, "A"]), Figure()
    painter = Painter(figure.add_subplot(), shapes.forms([labels]))
    painter.paint(jax.device_get(jax.tree.leaves(labels)))
    figure.draw_without_rendering()
    assert [len(path) > 0 for path in painter.groups[0][0].get_paths()] == [False, True]


@pytest.mark.slow
def test_animations_show_the_whole_episode(tmp_path):
    with Image.open(covey.render("navigation", tmp_path / "a.gif", settings=SHORT)) as gif:
        assert gif.n_frames == 3 * 30 // 5 + 1
    with av.open(covey.render("navigation", tmp_path / "a.mp4", settings=SHORT)) as video:
        assert len(list(video.decode(video=0))) == 3 * 30 // 5 + 1


@pytest.mark.parametrize(("name", "start"), [("a.PNG", b"\x89PNG"), ("new/a.pdf", b"%PDF"), ("a.svg", b"<?xml")])
def test_stills(tmp_path, name, start):
    assert covey.render("navigation", tmp_path / name, settings=SHORT).read_bytes().startswith(start)


def test_the_default_name_overwrites_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "episode.gif").write_text("mine")
    assert covey.render("navigation", settings=SHORT).name == "episode-2.gif"
    assert (tmp_path / "episode.gif").read_text() == "mine"


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(covey.CoveyError, match=r"End it in \.gif"):
        covey.render("navigation", tmp_path / "a.docx")
