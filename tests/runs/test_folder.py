import errno
import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import DATA, EVALUATION

import covey
from covey import CoveyError
from covey.api.process import REGISTRY
from covey.config.resolution import resolve
from covey.nets.policy import Policy
from covey.runs import folder, writing
from covey.runs.files import draft_file
from covey.tasks import TASKS
from covey.training.loop import Progress

LOG = [Progress(10, 10, 1.0, 0, {}, {"entropy": 1.6})]


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(DATA / "format-1", tmp_path / "a run é")


@pytest.fixture
def settings(run):
    return folder.load_settings(REGISTRY, run)


@pytest.mark.parametrize("version", range(1, folder.FORMAT + 1))
def test_a_run_of_every_format_opens_and_acts_as_it_did(version):
    stored = DATA / f"format-{version}"
    policy, expected = covey.load(stored, trust=True), json.loads((stored / "expected.json").read_text())
    memory = policy.start()
    for observation, scores, actions in zip(*expected.values(), strict=True):
        np.testing.assert_allclose(policy.forward(memory, np.float32(observation)).scores, scores, atol=1e-4)
        memory, chosen = policy.act(memory, np.float32(observation))
        np.testing.assert_allclose(chosen, actions, atol=1e-4)


def test_weights_survive_whatever_their_order_in_memory(run, settings, tmp_path):
    policy = covey.load(run)
    with writing.begin(tmp_path / "new", settings) as new:
        writing.finish(new, settings, jax.tree.map(np.asfortranarray, policy), LOG, EVALUATION, {})
    jax.tree.map(assert_array_equal, covey.load(new), policy)


def test_a_run_that_cannot_start_leaves_nothing(run, settings, tmp_path):
    with pytest.raises(TypeError), writing.begin(tmp_path / "new", settings):
        raise TypeError
    assert list(tmp_path.iterdir()) == [run]


def test_of_two_runs_that_want_one_name_the_second_gets_a_number(run, settings, monkeypatch):
    with monkeypatch.context() as patch:  # as if the first had come just after the second looked
        patch.setattr(writing, "free_name", Mock(side_effect=[run, run.with_name("next")]))
        with writing.begin(run, settings, numbered=True) as second:
            assert second.name == "next"
    with writing.begin(run, settings, numbered=True) as third:
        assert third.name == "a run é-2"
    assert folder.finished(run)


def test_an_empty_folder_will_do_and_anything_else_is_refused(run, settings, tmp_path, monkeypatch):
    (empty := tmp_path / "empty").mkdir()
    with monkeypatch.context() as patch:
        patch.chdir(empty)
        for out, message in [
            (run, "already holds a run"),
            (tmp_path, "not an empty folder"),
            (run / "run.json", "not an empty folder"),
            (run / "run.json" / "below", "Cannot write"),
            (tmp_path / ("長" * 90), "Cannot write .* too long"),
            (empty, "cannot replace"),
        ]:
            with pytest.raises(CoveyError, match=message), writing.begin(out, settings):
                pass
    with writing.begin(empty, settings) as out:
        assert out == empty and folder.is_run(empty)


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (target := tmp_path / "experiment.py").write_text("old")
    with pytest.raises(KeyboardInterrupt), draft_file(target) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("run.json", None, "is not a run"),
        ("run.json", lambda _: b"[]", "names no format"),
        ("run.json", lambda _: b'{"format": 99}', "Upgrade Covey"),
        ("run.json", lambda _: b'{"format": 1e999}', "names no format"),
        ("run.json", lambda _: b'{"format": 0}', "names no format"),
        ("run.json", lambda _: b'{"format": 1.5}', "names no format"),
        ("run.json", lambda _: b'{"format": %s}' % (b"9" * 5000), "run.json is missing or damaged"),
        ("run.json", lambda _: b"[" * 100_000, "run.json is missing or damaged"),
        ("run.json", lambda _: b'{"format": 1, "checksums": []}', "run.json is missing or damaged"),
        ("settings.toml", None, "Cannot read"),
        ("settings.toml", lambda text: text.replace(b"width = 8", b"width = 9"), "do not fit"),
        ("settings.toml", lambda text: text.replace(b"width", b"widht"), "In .*settings.toml: Unknown setting"),
        ("weights.safetensors", None, "missing or damaged"),
        ("weights.safetensors", lambda data: data[:-10], "missing or damaged"),
        ("weights.safetensors", lambda data: data[:-512] + bytes(512), "damaged.*block of zeros"),
        ("weights.safetensors", lambda data: data[:-4] + np.float32("nan").tobytes(), "damaged.*NaN"),
        ("weights.safetensors", lambda data: data.replace(b"F32", b"I32", 1), "damaged.*int32"),
    ],
)
def test_a_damaged_run_says_what_is_wrong(run, name, damage, message):
    if damage:
        (run / name).write_bytes(damage((run / name).read_bytes()))
    else:
        (run / name).unlink()
    with pytest.raises(CoveyError, match=message):
        covey.load(run)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-4] ^= 1
    path.write_bytes(content)


def test_one_wrong_bit_in_the_first_or_the_final_weights_is_found(run, settings, tmp_path):
    policy = covey.load(run)
    with writing.begin(tmp_path / "new", settings, policy) as new:
        folder.read_weights(new / folder.START)
        flip_a_bit(new / folder.START)
        with pytest.raises(CoveyError, match=r"start\.safetensors is .*damaged.*checksum"):
            folder.read_weights(new / folder.START)
        writing.finish(new, settings, policy, LOG, EVALUATION, {})
    covey.load(new)
    flip_a_bit(new / folder.WEIGHTS)
    with pytest.raises(CoveyError, match=r"weights\.safetensors is .*damaged.*checksum"):
        covey.load(new)


@pytest.mark.parametrize("task", TASKS)
def test_every_shipped_policy_has_its_checksum(task, tmp_path):
    copy = shutil.copytree(folder.SHIPPED / task, tmp_path / task)
    folder.read_weights(copy / folder.WEIGHTS)
    flip_a_bit(copy / folder.WEIGHTS)
    with pytest.raises(CoveyError, match="checksum"):
        folder.read_weights(copy / folder.WEIGHTS)


@pytest.mark.parametrize("kind", ["mlp", "rnn", "cash", "graph", "individual", "pruned"])
def test_an_older_run_keeps_the_zeros_that_it_began_with(kind, tmp_path):
    keys = {"individual": {"net.individual": True}, "pruned": {"run.start": "a policy in Python"}}
    settings = resolve(REGISTRY, "warehouse", None, {"net.layer_norm": True}, keys.get(kind, {"net.name": kind}))
    policy = Policy.create(np.random.default_rng(1), settings.env, settings.net)
    start = policy = jax.tree.map(np.zeros_like, policy) if kind == "pruned" else policy
    with writing.begin(tmp_path / "old", settings, start if settings.run.start else None) as old:
        writing.finish(old, settings, policy, LOG, EVALUATION, {})
    (old / folder.MANIFEST).write_text('{"format": 2}')
    jax.tree.map(assert_array_equal, covey.load(old).network, policy.network)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:50],
        lambda text: "",
        lambda text: "[]",
        lambda text: text.replace('"return"', '"retvrn"'),
        lambda text: text.replace('"episodes": ', '"episodes": null, "was": '),
        lambda text: json.dumps(json.loads(text) | {"metrics": {}}),
    ],
)
def test_resuming_names_a_damaged_evaluation(run, damage, unshown):
    assert covey.resume(run).evaluation.episodes
    (run / folder.EVALUATION).write_text(damage((run / folder.EVALUATION).read_text()))
    with pytest.raises(CoveyError, match=r"evaluation\.json is missing or damaged"):
        covey.resume(run)


def test_a_read_only_run_says_what_to_do(run, monkeypatch):
    refusal = PermissionError(errno.EACCES, "Permission denied")  # a file's mode does not stop root
    monkeypatch.setattr(writing.FileLock, "acquire", Mock(side_effect=refusal))
    with pytest.raises(CoveyError, match=r"Cannot write in .*a run é: Permission denied.*resume the copy"):
        covey.resume(run)


def test_an_empty_folder_will_do_under_the_rules_of_windows(settings, tmp_path, monkeypatch):
    def rename(self, target):
        if target.exists():
            raise FileExistsError(errno.EEXIST, "Cannot create a file when that file already exists")
        return self.replace(target)

    (empty := tmp_path / "empty").mkdir()
    monkeypatch.setattr(Path, "rename", rename)
    monkeypatch.setattr(Path, "is_mount", Mock(side_effect=NotImplementedError))  # in Python 3.11
    with writing.begin(empty, settings):
        assert folder.is_run(empty)


def test_a_misspelt_policy_suggests_a_run_or_a_task(run):
    with pytest.raises(CoveyError, match=r"Did you mean '.*a run é'"):
        covey.load(run.with_name("a rnu é"))
    with pytest.raises(CoveyError, match="Did you mean 'warehouse'"):
        covey.load("warehose")


@pytest.mark.parametrize("latency", [0, 3])
def test_a_run_that_was_disturbed_before_compensation_existed_opens_without_it(tmp_path, latency):
    settings = (run := shutil.copytree(DATA / "format-1", tmp_path / "run")) / "settings.toml"
    settings.write_text(settings.read_text().replace("[world]", f"[world]\nlatency_ticks = {latency}"))
    assert covey.load(run).env.world.compensate == (latency == 0)
