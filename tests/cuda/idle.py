"""Build the driver that runs nothing, and start a program on it."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def on_idle_driver(task):
    """What that function of on_idle_driver.py gives."""
    with tempfile.TemporaryDirectory() as folder:
        library, source = Path(folder, "libcuda.so.1"), Path(__file__).with_name("idle_driver.c")
        subprocess.run(["gcc", "-shared", "-fPIC", "-o", library, source], check=True)
        done = subprocess.run(
            [sys.executable, "-m", "tests.cuda.on_idle_driver", task],
            env=os.environ | {"LD_LIBRARY_PATH": folder, "NUMBA_CUDA_DRIVER": str(library)},
            cwd=Path(__file__).parents[2],
            capture_output=True,
            text=True,
            check=False,
        )
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout)
