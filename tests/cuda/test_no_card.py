"""What the simulator and PTX cannot show: the real dispatcher and linker, and rules on devices."""

import sys

import pytest

import evomarl
import evomarl.evolution  # It must see the real torch.Generator.
from evomarl.errors import SettingError
from evomarl.kernels import machine
from tests.cuda.cases import ALGORITHMS
from tests.cuda.idle import on_idle_driver
from tests.cuda.pretend_card import pretend_card
from tests.helpers import config, custom, game_and_team

SMALL = "env.max_steps=6 evaluation.curve_episodes=3 evaluation.final_episodes=3"


@pytest.fixture(scope="module")
def idle_driver():
    return on_idle_driver("check")


@pytest.mark.slow
def test_kernels_link_and_launch_without_row_stack_each_with_one_signature(idle_driver):
    assert {"play_episode", "vary", "forward"} <= {name for name, _ in idle_driver["signatures"]}
    assert all(count == 1 for _, count in idle_driver["signatures"])


@pytest.mark.slow
def test_our_launch_gives_the_driver_what_numbas_own_does(idle_driver):
    theirs, first, again = idle_driver["packed"]
    assert first == again == theirs


@pytest.mark.slow
def test_a_burst_launches_once_for_each_generation(idle_driver):
    generations, launches = idle_driver["a burst"]
    assert launches == generations > 1


@pytest.mark.slow
def test_a_launch_goes_to_its_tensors_card_and_not_to_the_current_one(idle_driver):
    (first, second), later = idle_driver["on the first card"], idle_driver["then on the second"]
    assert first > 0 == second and later[0] == first and later[1] > 0


@pytest.mark.slow
def test_a_table_too_large_for_a_card_is_one_line(idle_driver):
    assert "use device=cpu" in idle_driver["large table"]
    with pretend_card(), pytest.raises(SettingError, match="tables take 72,000 bytes"):
        evomarl.train(*custom("large_table").split(), device="cuda")


def on_a_random_game():
    for algo in ("de", "es", "random", "qd", "cmaes", "snes", "vdn"):
        yield f"algo={algo} {ALGORITHMS[algo]} env=predator_prey5x5"
    yield "algo=cmaes env=mountain_car noise=bernstein encoder=normalise encoder.episodes=3"


@pytest.mark.slow(but_first=1)
@pytest.mark.parametrize(
    "case",
    [
        *(f"algo={algo} {settings}" for algo, settings in ALGORITHMS.items()),
        *on_a_random_game(),
        "algo=es algo.popsize=4 policy=ppo_mlp",
        "algo.popsize=6 policy._target_=examples.gated_policy.Gated",
        "algo.popsize=6 env=gymnasium env.id=CartPole-v1",
    ],
)
def test_a_run_resumes_and_warm_starts_within_a_cards_rules(train, command, case):
    settings = f"{SMALL} {case} device=cuda trust=true"
    with pretend_card() as card:
        first = train(f"{settings} budget.episodes=60")
        assert command("resume", first["run_dir"], "budget.episodes=120", "trust=true")[0] == 0
        train(f"{settings} budget.episodes=60", init=first["run_dir"])
    assert first["device"] == "cuda:0" and card.most_held > 0 and not card.faults


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "device"),
    [
        ("env=checkers", "cpu"),
        ("env=checkers algo.popsize=4000", "cuda:0"),
        ("algo=vdn", "cpu"),
        ("algo=vdn policy.hidden=[256,256] algo.batch=512", "cuda:0"),
        ("env=gymnasium env.id=CartPole-v1 algo.popsize=4000", "cpu"),
        (f"{custom('large_table')} algo.popsize=4000", "cpu"),
    ],
)
def test_auto_takes_the_card_only_for_enough_work(train, case, device):
    with pretend_card():
        assert train(f"{case} device=auto threads=1 budget.episodes=8")["device"] == device


def test_auto_leaves_the_card_to_a_run_without_workers():
    from evomarl.runs import setup

    settings = config("env=checkers algo.popsize=100000 workers=2")
    recipe, pair = setup.make_recipe(settings["algo"]), game_and_team("env=checkers")
    with pretend_card():
        assert setup.choose_device(setup.RunSettings.of(settings), recipe, *pair) == machine.CPU


def test_auto_falls_back_when_numba_cuda_cannot_be_imported(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setitem(sys.modules, "evomarl.kernels.cuda", None)
    assert machine.pick_device("auto") == machine.CPU
    with pytest.raises(SettingError, match="numba-cuda cannot be imported"):
        machine.pick_device("cuda")


def test_a_network_too_large_for_a_threads_scratch_space_takes_another_engine(train):
    settings = "policy=lstm policy.cell_size=512 algo.popsize=4 budget.episodes=4"
    with pretend_card():
        assert train(f"{SMALL} {settings} device=cuda")["engine"] == "batched"


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [
        "algo=de env=predator_prey5x5",
        "algo=de env=checkers",
        "algo=lshade env=checkers",
        "algo=qd env=checkers algo.cells=1000",
        "algo=random env=predator_prey5x5",
        "algo=cmaes env=checkers algo.covariance=separable",
        "algo=pgpe env=checkers",
    ],
)
def test_a_run_takes_no_more_of_a_card_than_was_checked(train, monkeypatch, case):
    checked = []

    class Free(float):
        def __add__(self, spare):
            return self

        def __lt__(self, needed):
            checked.append(needed)
            return False

    with pretend_card() as card, monkeypatch.context() as patch:
        patch.setattr("torch.cuda.mem_get_info", lambda device: (Free(), 0))
        train(f"{SMALL} {case} algo.popsize=4000 budget.episodes=60000 device=cuda")
    assert sum(checked) / 3 < card.most_held <= sum(checked)
