"""With no card: the real kernels run in Numba's simulator, and compile to PTX for sm_90."""

import contextlib
import os
import re
import subprocess
import sys
import types

import numba
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import evomarl
from evomarl.errors import SettingError
from evomarl.evolution import DifferentialEvolution
from evomarl.kernels import cpu, cuda, kernel, machine
from evomarl.kernels.linking import fingerprint
from evomarl.learning import scan
from evomarl.rollout.fused import centre_start
from evomarl.runs.experiment import Experiment
from tests.cuda.cases import CASES, run_case
from tests.cuda.pretend_card import pretend_card
from tests.helpers import config

pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")
compiled = {}


@pytest.fixture(scope="module")
def simulated(tmp_path_factory, pytestconfig):
    path = tmp_path_factory.mktemp("simulator") / "results.pt"
    environment = {**os.environ, "NUMBA_ENABLE_CUDASIM": "1"}
    subprocess.run(
        [sys.executable, "-m", "tests.cuda.simulate", path],
        env=environment,
        cwd=pytestconfig.rootpath,
        check=True,
        timeout=400,
    )
    return torch.load(path)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_the_simulator_gives_the_cpus_results(simulated, case):
    torch.testing.assert_close(
        simulated[case], run_case(case), equal_nan=True, atol=1e-5, rtol=1e-4
    )


@pytest.fixture
def ptx(monkeypatch):
    """Each kernel that is launched is compiled to PTX, by name, and then run as plain Python."""
    card, seen = types.SimpleNamespace(compute_capability=(9, 0)), {}
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: card)

    def build(body, rows, arguments, device):
        key = fingerprint(body), numba.typeof(arguments)
        if key not in compiled:
            compiled[key] = cuda.cuda.compile_ptx(
                cuda.link(body, rows), (numba.int64, numba.boolean[::1], key[1]), cc=(9, 0)
            )[0]
        seen[body.__name__] = compiled[key], arguments

        def launch(count, arguments, times):
            for item in [*range(count)] * times:
                body(item, 0, *arguments)
            return -1

        return launch

    backend = types.ModuleType("ptx")
    backend.view, backend.scope, backend.build = cpu.view, cpu.scope, build
    monkeypatch.setattr(kernel, "backend_for", lambda tensor: backend)
    monkeypatch.setattr(kernel, "_launchers", {})
    monkeypatch.setattr(scan, "_kernels", scan._kernels.__wrapped__)
    return seen


@pytest.mark.slow(but_first=1)
@pytest.mark.parametrize("case", CASES)
def test_kernels_compile_for_sm_90(ptx, case):
    run_case(case)
    assert ptx and all(".target sm_90" in text and "st.global" in text for text, _ in ptx.values())
    for name in {"vary", "copy_rows", "_mutate", "forward", "backward"} & ptx.keys():
        if "correction" not in case:
            arithmetic = [line for line in ptx[name][0].splitlines() if ".f64" in line]
            assert all(line.split()[0].startswith((".", "ld.", "cvt.")) for line in arithmetic), (
                name
            )


def test_neighbouring_threads_read_neighbouring_weights(ptx):
    run_case("algo.popsize=6")
    assert ptx["play_episode"][1][0].strides == (4, 4 * 6)


@pytest.mark.slow
def test_a_cloud_reads_its_centre_in_aligned_fours(ptx):
    with contextlib.ExitStack() as stack:
        run = Experiment(config("device=cpu algo=es env=lbf algo.popsize=4"), stack)
        run.algorithm.step()
    text, (_, shared, *_) = ptx["play_episode"]
    assert re.search(r"ld\.global\S*\.v4\.[fb]32", text)
    assert shared.dtype == "float32" and centre_start(run.arena.team) % 4 == 0


class Waits(TorchDispatchMode):
    """Counts the operations that would make the host wait for a card."""

    count = 0

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        masks = function._schema.name in ("aten::index", "aten::index_put_") and any(
            index is not None and index.dtype == torch.bool for index in arguments[1]
        )
        waits = (
            "aten::_local_scalar_dense",
            "aten::nonzero",
            "aten::_unique2",
            "aten::is_nonzero",
            "aten::equal",
        )
        self.count += masks or function._schema.name in waits
        return function(*arguments, **options or {})


@pytest.mark.parametrize("algo", ["de", "modde", "lshade"])
def test_a_generation_never_waits_for_the_device(algo):
    settings = {
        k: v for k, v in config(f"algo={algo}")["algo"].items() if k not in ("name", "_target_")
    }
    search = DifferentialEvolution(
        evomarl.make_problem("checkers", device="cpu"),
        **{**settings, "CR": 0.5, "spread": None, "popsize": 50, "horizon": 2000},
    )
    search.step()
    with Waits() as waits:
        for _ in range(9):
            search.step()
        assert waits.count == 0
        search.best()
        assert waits.count > 0


def waits_in_a_round(overrides):
    with pretend_card(), contextlib.ExitStack() as stack:
        settings = f"env=simple_spread budget.episodes=1e9 device=cuda {overrides}"
        algorithm = Experiment(config(settings), stack).algorithm
        for _ in range(2):
            algorithm.step()
        with Waits() as waits:
            algorithm.step()
    return waits.count


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["es_mlp", "ppo_mlp"])
def test_a_generation_of_es_never_waits_for_the_card(policy):
    assert waits_in_a_round(f"algo=es algo.popsize=8 policy={policy}") == 0


@pytest.mark.slow
def test_ppo_waits_for_the_card_only_before_and_after_its_updates():
    few, many = (
        waits_in_a_round(f"algo=mappo algo.steps_per_round=200 algo.minibatches={count}")
        for count in (1, 8)
    )
    assert few == many < 16


def test_a_card_plays_its_networks_in_float32(ptx):
    def wide_products(precision):
        run_case(f"algo=random algo.popsize=3 policy=gru precision={precision}")
        return len(re.findall(r"(fma|mul|div)\.\w*\.?f64", ptx["play_episode"][0]))

    assert wide_products("float32") < 12 < wide_products("float64") / 4


def test_cuda_without_a_card_or_the_extra_names_the_remedy(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert machine.pick_device("auto").type == "cpu"
    with pytest.raises(SettingError, match="no NVIDIA card; use device=cpu"):
        machine.pick_device("cuda:1")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(SettingError, match=r"pip install .*\[cuda\]"):
        machine.pick_device("cuda")


def test_a_population_too_large_for_the_card_is_refused_with_its_size(monkeypatch):
    for name, answer in (
        ("mem_get_info", (80e9, 80e9)),
        ("memory_reserved", 0),
        ("memory_allocated", 0),
    ):
        monkeypatch.setattr(torch.cuda, name, lambda device, answer=answer: answer)
    with pytest.raises(SettingError, match=r"needs 94\.0 GB on cuda:0, and 80\.0 GB are free"):
        machine.require_memory(94e9, torch.device("cuda:0"), "algo.popsize=10000000")
