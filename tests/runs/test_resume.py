"""Runs that are killed, stopped, damaged or starved of disk."""

import random
import shutil
import signal
import time

import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from support import (
    DATA,
    TINY,
    UNCONSTRAINED,
    Interruption,
    as_flags,
    covey_here,
    ended,
    interrupt_at,
    start_command,
    tensorboard_scalars,
    wait_for,
    weights_and_log,
)

import covey
from covey.api.process import REGISTRY
from covey.config.keys import dotted
from covey.runs import arrays, checkpoints, folder
from covey.training import shards

pytestmark = pytest.mark.usefixtures("unshown")

EVERY_UPDATE = {"run.checkpoint_seconds": 0}
UPDATE = 48  # steps
# With memory and noise, and episodes that straddle updates, so that no part of the state can be left out unnoticed.
BUSY = dotted(TINY) | {"net.name": "rnn", "world.action_noise": 0.1, "run.steps": 100 * UPDATE}


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """A run of 10 updates, and the same run cut off after 6, with the checkpoints of updates 5 and 6."""
    home = tmp_path_factory.mktemp("mes essais é")
    with pytest.raises(Interruption):
        covey.train("navigation", settings=TINY | EVERY_UPDATE, out=home / "cut", progress=interrupt_at(7 * UPDATE))
    return covey.train("navigation", settings=TINY, out=home / "whole").path


@pytest.fixture
def cut(alone, tmp_path):
    return shutil.copytree(alone.with_name("cut"), tmp_path / "moved")


@pytest.mark.parametrize("algo", UNCONSTRAINED)
@pytest.mark.slow
def test_a_run_that_is_killed_and_resumed_ends_exactly_as_one_left_alone(algo, tmp_path):
    settings = BUSY | {"algo.name": algo} | ({"algo.replay": 64} if hasattr(UNCONSTRAINED[algo], "replay") else {})
    run, rng = tmp_path / "killed", random.Random(algo)
    process = start_command("train", "navigation", *as_flags(settings, EVERY_UPDATE), "--out", run)
    moment = rng.randint(2, 20)
    wait_for(lambda: any(int(path.stem) >= moment for path in checkpoints.listed(run)), process)
    time.sleep(rng.uniform(0, 0.02))
    process.kill()
    assert ended(process).returncode == -signal.SIGKILL and not folder.finished(run)

    log = []
    resumed = covey.resume(run, progress=log.append)
    whole = covey.train("navigation", settings=settings, out=tmp_path / "alone")
    assert log[0].steps > moment * UPDATE
    assert weights_and_log(resumed) == weights_and_log(whole)
    assert resumed.evaluation == whole.evaluation
    assert sorted(x.name for x in run.iterdir()) == sorted(x.name for x in whole.path.iterdir())


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
@pytest.mark.slow
def test_a_signal_saves_and_exits_and_until_then_nobody_else_can_write_the_run(number, status, tmp_path):
    run = tmp_path / "a run"
    process = start_command("train", "navigation", *as_flags(TINY), "--set", "run.steps=1e9", "--out", run)
    wait_for(lambda: checkpoints.listed(run), process)
    others = covey_here("resume", run), covey_here("train", "navigation", "--out", run)
    process.send_signal(number)
    done = ended(process)
    assert [other.returncode for other in others] == [2, 2]
    assert "Another process is training" in others[0].stderr and "unfinished" in others[1].stderr
    assert done.returncode == status and "Traceback" not in done.stderr
    last = checkpoints.latest(run).log[-1]
    assert last.steps > UPDATE
    assert f"Saved at training step {last.steps:,} of 1,000,000,032. To carry on: covey resume '{run}'" in done.stderr


@pytest.mark.parametrize(
    ("damage", "spoilt", "first_update"),
    [
        (lambda data: data[: len(data) // 2], [6], 6),
        (lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:], [6], 6),
        (lambda data: b"", [5, 6], 1),
    ],
    ids=["truncated", "one-bit", "both-empty"],
)
@pytest.mark.grid
def test_a_damaged_checkpoint_is_named_and_costs_nothing_older(alone, cut, caplog, damage, spoilt, first_update):
    paths, log = [path for path in checkpoints.listed(cut) if int(path.stem) in spoilt], []
    for path in paths:
        path.write_bytes(damage(path.read_bytes()))
    assert weights_and_log(covey.resume(cut, progress=log.append)) == weights_and_log(alone)
    assert log[0].steps == first_update * UPDATE
    assert len(paths) == len(spoilt) and all(f"{path} is damaged" in caplog.text for path in paths)


def test_a_full_disk_is_named_and_costs_nothing_older(alone, cut):
    before = {path: path.read_bytes() for path in checkpoints.listed(cut)}

    def fill_the_disk(update):
        (cut / checkpoints.FOLDER / f".covey-{update.steps // UPDATE:012}.safetensors").symlink_to("/dev/full")

    with pytest.raises(covey.CoveyError, match=r"7.safetensors: No space left on device.*6.safetensors.*covey resume"):
        covey.resume(cut, progress=fill_the_disk)
    assert {path: path.read_bytes() for path in (cut / checkpoints.FOLDER).iterdir()} == before
    assert weights_and_log(covey.resume(cut)) == weights_and_log(alone)


@pytest.mark.slow
def test_a_checkpoint_from_two_devices_carries_on_with_one(alone, cut, monkeypatch):
    assert shards.mesh(2).size == 2
    one = shards.mesh(1)
    monkeypatch.setattr(shards, "mesh", lambda _: one)
    resumed = covey.resume(cut)
    np.testing.assert_allclose(ravel_pytree(resumed.policy)[0], ravel_pytree(covey.load(alone))[0], atol=1e-5)
    assert '"devices": 1' in (cut / folder.MANIFEST).read_text()


def test_edited_settings_are_refused_unless_they_change_nothing_that_is_learnt(alone, cut):
    text = (cut / folder.SETTINGS).read_text()
    (cut / folder.SETTINGS).write_text(text.replace("gamma = 0.", "gamma = 0.1"))
    with pytest.raises(covey.CoveyError, match=r"algo\.gamma in .* changed"):
        covey.resume(cut)
    (cut / folder.SETTINGS).write_text(
        "\ufeff" + text.replace("tensorboard = false", "tensorboard = true"), newline="\r\n"
    )
    with pytest.raises(Interruption):
        covey.resume(cut, progress=interrupt_at(9 * UPDATE))
    assert weights_and_log(covey.resume(cut)) == weights_and_log(alone)
    assert [steps for steps, _ in tensorboard_scalars(cut, "diagnostics/kl")] == list(range(UPDATE, 481, UPDATE))


def test_an_unfinished_run_gives_its_latest_weights_and_says_so(cut, caplog):
    latest = checkpoints.latest(cut).weights([""])
    np.testing.assert_array_equal(covey.load(cut).network.decoder.output.weight, latest["decoder.output.weight"])
    assert "unfinished, so its weights from training step 288 of 480" in caplog.text
    with pytest.raises(covey.CoveyError, match="unfinished, so it has no score"):
        covey.report(cut, cut / "report.html")


def test_a_finished_run_is_left_as_it_is(tmp_path):
    run = shutil.copytree(DATA / "format-1", tmp_path / "run")
    (own := run / "checkpoints").mkdir()
    assert covey_here("resume", run).returncode == 0
    own.rmdir()  # a user's folder of that name is still there
    assert {x.name: x.read_bytes() for x in run.iterdir()} == {
        x.name: x.read_bytes() for x in (DATA / "format-1").iterdir()
    }


@pytest.mark.parametrize(
    "stored", sorted(DATA.glob("format-*-unfinished/*")), ids=lambda x: f"{x.parent.name}-{x.name}"
)
@pytest.mark.grid
def test_a_stored_checkpoint_of_every_algorithm_still_resumes(stored, tmp_path):
    run, log = shutil.copytree(stored / "run", tmp_path / "run"), []
    covey.resume(run, progress=log.append)
    assert [update.steps for update in log] == [8]
    expected = folder.read_weights(stored / "expected.safetensors")
    for name, weights in folder.read_weights(run / folder.WEIGHTS).items():
        np.testing.assert_allclose(weights, expected[name], atol=1e-4)


@pytest.mark.slow
def test_an_older_checkpoint_of_a_subclass_of_a_particle_task_resumes(tmp_path, new_process, unshown):
    stored = DATA / "format-2-unfinished" / "particles"
    run = shutil.copytree(stored / "run", tmp_path / "run")
    base = type(folder.load_settings(REGISTRY, run).task)
    covey.register(type("Own", (base,), {"name": "own", "__module__": __name__}))
    (run / folder.SETTINGS).write_text((run / folder.SETTINGS).read_text().replace(f'"{base.name}"', '"own"'))
    (path,) = checkpoints.listed(run)
    content = arrays.decode(path.read_bytes())
    del content["checksum"]
    content["record"] = np.frombuffer(content["record"].tobytes().replace(base.name.encode(), b"own"), np.uint8)
    path.write_bytes(arrays.encode(content | {"checksum": np.asarray(checkpoints._checksum(content), np.uint32)}))
    covey.resume(run, progress=(log := []).append)
    assert [update.steps for update in log] == [8]
    expected = folder.read_weights(stored / "expected.safetensors")
    for name, weights in folder.read_weights(run / folder.WEIGHTS).items():
        np.testing.assert_allclose(weights, expected[name], atol=1e-4)
