import os
import subprocess
import sys

import pytest

PROGRAM = """
from covey.cache import keep_compiled_programs
keep_compiled_programs()
import jax
jax.jit(lambda x: x + 1)(1)
"""


@pytest.mark.slow
def test_programs_are_still_kept_after_a_kill_between_a_program_and_its_time_of_use(tmp_path):
    (programs := tmp_path / "programs").mkdir()
    for name in ("cut-cache", "whole-cache", "whole-atime"):
        (programs / name).write_bytes(bytes(8))
    env = {name: value for name, value in os.environ.items() if "COMPILATION_CACHE" not in name}
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], env=env | {"COVEY_CACHE": str(tmp_path)}, text=True, capture_output=True
    )
    assert done.returncode == 0 and "cache" not in done.stderr
    assert {path.name.partition("-")[0] for path in programs.glob("*-cache")} == {"whole", "jit__lambda"}
