"""Classes, factories, searchers and callbacks from Python; replays; and whose folders open."""

import ctypes.util
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from evotorch.algorithms import GeneticAlgorithm
from evotorch.operators import GaussianMutation
from PIL import Image

import evomarl
from evomarl.errors import SettingError, StoredFileError
from evomarl.runs import experiment, watching
from evomarl.runs.folder import RunFolder
from examples import meeting
from examples.rendezvous import rendezvous
from tests.helpers import config, paid, write_config

BRIEF = "algo=es algo.popsize=2 budget.episodes=4 evaluation.final_episodes=2"
BRIEF += " evaluation.curve_episodes=1"
needs_egl = pytest.mark.skipif(not ctypes.util.find_library("EGL"), reason="pyglet draws with EGL")


class Spot(gymnasium.Env):
    """Is the bright pixel of an image red or green?"""

    observation_space = gymnasium.spaces.Box(0, 255, (4, 5, 3), np.uint8)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        *place, self.colour = self.np_random.integers((4, 5, 2))
        self.image = np.zeros((4, 5, 3), np.uint8)
        self.image[(*place, self.colour)] = 255
        return self.image, {}

    def step(self, action):
        return self.image, float(action == self.colour), True, False, {}


class Convolution(torch.nn.Module):
    def __init__(self, inputs, outputs, observation_shape):
        super().__init__()
        self.filters = torch.nn.Conv2d(observation_shape[-1], outputs, 1)

    def forward(self, images):
        assert images.shape[1:] == (4, 5, 3)
        return self.filters(images.movedim(-1, 1)).amax(dim=(2, 3))


def test_a_notebooks_classes_train_and_reopen_when_passed_again(train, command):
    class Env(meeting.Meeting):
        pass

    def net(inputs, outputs, hidden=4):
        assert hidden == 4  # Not the algorithm's own network's.
        return torch.nn.Linear(inputs, outputs)

    own = {"env": Env, "policy": net}
    folder = train("algo=es budget.episodes=4000", **own)["run_dir"]
    with pytest.raises(StoredFileError, match=r"<net>.*pass it again from Python, as policy="):
        evomarl.load_policy(folder)
    assert "<Env>, has no name" in command("evaluate", folder)[1]
    assert isinstance(evomarl.load_policy(folder, policy=net).networks[0], torch.nn.Linear)
    assert evomarl.resume(folder, budget={"episodes": 5000}, **own)["episodes"] == 5000
    assert evomarl.resume(folder)["episodes"] == 5000
    assert evomarl.evaluate(folder, **own)["figures"]["met"] > 0.9
    assert evomarl.replay(folder, **own).exists()


def test_a_factory_may_give_a_compiled_game(train):
    result = train(
        "budget.episodes=400", env={"id": rendezvous, "kwargs": {"size": 5, "max_steps": 9}}
    )
    assert result["engine"] == "fused"


@pytest.mark.parametrize("given", [{"env": meeting.Meeting()}, {"policy": torch.nn.Linear(1, 1)}])
def test_an_instance_is_refused_with_what_to_pass(train, given):
    with pytest.raises(SettingError, match="pass its class"):
        train(**given)


@pytest.mark.parametrize("algo", ["algo=de", "algo=mappo algo.steps_per_round=64"])
def test_a_module_learns_an_images_shape(train, algo):
    result = train(f"{algo} budget.episodes=3000", env=Spot, policy=Convolution)
    team = evomarl.load_policy(result["run_dir"], policy=Convolution)
    assert result["return"] == 1 and len(team.encoders[0].weights.unique()) == 2


def test_a_class_in_a_file_trains_from_the_shell_and_opens_only_from_there(cli, tmp_path):
    shutil.copy(meeting.__file__, tmp_path / "my_file.py")
    assert cli("env.id=my_file:Meeting", *BRIEF.split(), "hydra.run.dir=run").returncode == 0
    assert "wrote run/replay.gif" in cli("replay", "run").stdout
    (tmp_path / "my_file.py").unlink()
    (tmp_path / "my_file").mkdir()
    (tmp_path / "my_file/__init__.py").write_text("open('imported', 'w')")
    assert "trust=true" in cli("evaluate", "run").stderr and not (tmp_path / "imported").exists()


def test_an_installed_environment_imports_nothing_from_the_current_folder(train, cli, tmp_path):
    folder = train(f"env.id=mpe2.simple_spread_v4 {BRIEF}")["run_dir"]
    for optional in ("jax", "cupy", "triton", "lz4", "cv2", "OpenGL", "pyximport", "Cython"):
        (tmp_path / f"{optional}.py").write_text("open('imported', 'w')")
    assert cli("resume", folder, "budget.episodes=8").returncode == 0
    assert not (tmp_path / "imported").exists()


def test_ones_own_run_opens_without_trust_and_a_strangers_does_not(train, command, monkeypatch):
    folder = RunFolder(train(f"env.id=mpe2.simple_spread_v4 +env.kwargs.N=2 {BRIEF}")["run_dir"])
    assert command("evaluate", folder.path, "episodes=2")[0] == 0
    assert command("resume", folder.path, "budget.episodes=8")[0] == 0
    with monkeypatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(folder.path / "another user"))
        assert "trust=true" in command("evaluate", folder.path)[1]
    stored = folder.read_config()
    for change in ({"kwargs": {"N": 3}}, {"id": "os:getcwd"}, {"library": "gymnasium"}):
        write_config(folder, stored | {"env": stored["env"] | change})
        assert "trust=true" in command("evaluate", folder.path)[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    "env",
    [
        "env.id=CartPole-v1",
        "env.id=mpe2.simple_spread_v4",
        "env=ma_gym env.id=Switch2-v0",
        pytest.param("env.id=Foraging-5x5-2p-1f-v3", marks=needs_egl),
        pytest.param("env.id=rware-tiny-2ag-v2", marks=needs_egl),
        pytest.param("env=vmas env.id=balance", marks=needs_egl),
    ],
)
def test_whatever_renders_is_replayed_with_no_display(train, cli, env):
    folder = Path(train(f"{env} env.max_steps=6 acting=sample {BRIEF}")["run_dir"])
    done = cli("replay", folder, DISPLAY="")
    assert done.returncode == 0, done.stderr
    with Image.open(folder / "replay.gif") as gif:
        first = np.array(gif.convert("RGB"))[:-28]
        gif.seek(gif.n_frames - 1)
        assert first.std() > 5 and (first != np.array(gif.convert("RGB"))[:-28]).any()


def test_what_cannot_render_says_so(train, command):
    status, output = command("replay", train(f"{paid()} {BRIEF}")["run_dir"])
    assert status == 1 and "cannot render" in output


def genetic(problem, popsize=50):
    mutation = GaussianMutation(problem, stdev=0.5)
    return GeneticAlgorithm(problem, popsize=popsize, operators=[mutation])


@pytest.mark.parametrize(
    "algo",
    [
        "evotorch.algorithms.XNES",
        "evotorch.algorithms.CEM +algo.popsize=50 +algo.parenthood_ratio=0.2",
        "evotorch.algorithms.CMAES",
        "tests.test_your_own:genetic",
    ],
)
def test_any_searcher_runs_within_its_budget_and_goes_on_from_where_it_was(train, command, algo):
    result = train(f"algo._target_={algo} env=mountain_car budget.episodes=3000")
    folder = RunFolder(result["run_dir"])
    assert result["episodes"] == 3000 and result["return"] > -200 > result["baselines"]["random"]
    before = folder.read_progress()
    evomarl.resume(folder.path, budget={"episodes": 3600}, trust=True)
    assert folder.read_progress()[-2]["mean_return"] > (before[0]["mean_return"] - 100) / 2
    assert folder.read_config()["algo"]["name"] in algo
    assert command("report", folder.path)[0] == 0


def test_a_searcher_from_python_keeps_its_best_team_on_a_deterministic_game(train):
    result = train("env=checkers budget.episodes=2000", algo=lambda problem: genetic(problem))
    assert result["return"] > 20 and result["picking_episodes"] == 0
    with pytest.raises(SettingError, match=r"could not be made.*popsize"):
        train("algo._target_=evotorch.algorithms.CEM")


def test_a_callback_sees_each_row_and_may_stop_a_run_that_can_go_on(train):
    rows = []
    result = train(
        "budget.episodes=20000", callback=lambda row: rows.append(row) or row["episodes"] > 5000
    )
    folder = RunFolder(result["run_dir"])
    assert result["status"] == "stopped" and 5000 < result["episodes"] < 5500
    assert [row["episodes"] for row in rows] == [r["episodes"] for r in folder.read_progress()]
    evomarl.resume(folder.path)
    unbroken = train("budget.episodes=20000")["run_dir"]
    assert torch.equal(*(evomarl.load_policy(f).pack() for f in (folder.path, unbroken)))


def test_the_bar_moves_within_a_generation(tmp_path, monkeypatch):
    monkeypatch.setattr(watching, "PULSE_SECONDS", 0)
    shares = []
    words = f"{paid(length=10)} env.max_steps=10 algo=es encoder=none budget.episodes=32"
    experiment.run(config(words), RunFolder(tmp_path), watching.Watchers(spent=shares.append))
    assert shares[:10] == pytest.approx(np.linspace(0.1, 1, 10) * 29 / 32)
