import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy import stats

from evomarl.errors import SettingError
from evomarl.kernels import Kernel, thread
from evomarl.kernels import random as draws

PROGRAM = """
import torch, rule
from evomarl.kernels import Kernel
from rule import value
def body(i, lane, out):
    out[i] = value() + rule.OFFSET
out = torch.zeros(1)
Kernel(body)(1, out)
print(int(out))
"""


@pytest.mark.slow
def test_a_stale_damaged_or_unwritable_cache_never_changes_a_result(tmp_path, pytestconfig):
    def run(rule, cache="cache"):
        (tmp_path / "rule.py").write_text(rule)
        variables = {
            "NUMBA_CACHE_DIR": cache,
            "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        }
        variables |= {"PYTHONPATH": str(pytestconfig.rootpath), "PYTHONDONTWRITEBYTECODE": "1"}
        return int(
            subprocess.check_output(
                [sys.executable, "-c", PROGRAM], cwd=tmp_path, env=os.environ | variables
            )
        )

    rule = "OFFSET = {}\ndef value():\n    return {}\n".format
    assert [run(rule(0, 1)), run(rule(0, 2)), run(rule(10, 2))] == [1, 2, 12]
    cached = list(tmp_path.rglob("*.nbc"))
    assert len(cached) == 3
    for path in cached:
        path.write_bytes(path.read_bytes()[:100])
    assert run(rule(0, 1)) == run(rule(0, 1), cache="/dev/null/cache") == 1


def test_draws_have_their_distributions():
    def body(i, lane, out):
        rng = thread.local.array(1, np.uint64)
        draws.start_stream(rng, 5, i // 100, i % 100)
        out[0, i], out[1, i] = draws.uniform(rng), draws.uniform32(rng)
        out[2, i], out[3, i] = draws.column_uniform(np.uint64(7), i), draws.normal(rng)
        out[4, i] = draws.below(rng, 7)

    out = torch.empty(5, 50_000, dtype=torch.float64)
    Kernel(body)(50_000, out)
    for sample, name in zip(out, ["uniform"] * 3 + ["norm"], strict=False):
        assert stats.kstest(sample, name).pvalue > 0.001
    assert stats.chisquare(out[4].long().bincount()).pvalue > 0.001
    assert (torch.cat([out[:, 1:], out[:, :-1]]).corrcoef() - torch.eye(10)).abs().max() < 0.02


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("uncompilable", r"cannot be compiled.*samples\.py"),
        ("overrunning", r"rules raised IndexError.*samples\.py, line"),
        ("secretly_random", "set deterministic=False"),
    ],
)
def test_a_fault_in_a_users_rules_is_named(train, fault, message):
    with pytest.raises(SettingError, match=message):
        train(f"env=custom env._target_=tests.samples.faulty +env.fault={fault}")
