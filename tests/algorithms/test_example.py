"""The example of a user's algorithm. XLA optimises this file's programs, as it does users'."""

import ast

import pytest
from support import ROOT, covey_command

import covey
from covey import algorithms

EXAMPLE = ROOT / "examples" / "own_algorithm.py"


def test_it_is_short_and_imports_only_public_names():
    source = EXAMPLE.read_text(encoding="utf-8")
    imports = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Import | ast.ImportFrom)]
    imported = {node.module: {alias.name for alias in node.names} for node in imports}
    assert len(source.splitlines()) < 50
    assert set(imported) == {"dataclasses", "covey.algorithms"}
    assert imported["covey.algorithms"] <= set(algorithms.__all__)


@pytest.mark.slow
def test_it_learns_foraging(tmp_path, unshown):
    run = covey.train("foraging", algo=EXAMPLE, steps=5e6, settings={"net.layer_norm": True}, out=tmp_path / "run")
    assert run.evaluation.metrics["foraged"].mean > 0.6


@pytest.mark.slow
def test_it_runs_in_a_sweep_beside_a_built_in_one(tmp_path):
    (tmp_path / "mine.py").write_bytes(EXAMPLE.read_bytes())
    (tmp_path / "net.py").write_bytes(EXAMPLE.with_name("attention.py").read_bytes())
    (tmp_path / "grid.toml").write_text(
        """
        task = { name = "foraging", horizon = 4 }
        net = { name = "net.py", width = 4 }
        algo = { name = ["mine.py", "vdn"], envs = 8, shards = 1, rollout = 4 }
        run = { steps = 64, eval_episodes = 3 }
        """
    )
    done = covey_command("sweep", "grid.toml", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    runs = {path.parent.name for path in tmp_path.glob("runs/grid/*/run.json")}
    assert runs == {f"foraging-{name}-attention-seed0" for name in ("my-vdn", "vdn")}
    covey.report(tmp_path / "runs" / "grid", tmp_path / "report.html", trust=True)
    assert "my-vdn" in (tmp_path / "report.html").read_text(encoding="utf-8")
