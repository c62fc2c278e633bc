"""Opening run folders: old ones, damaged ones, and strangers'."""

import shutil
from pathlib import Path

import pytest
import torch

import evomarl
from evomarl.errors import StoredFileError
from evomarl.kernels.machine import CPU
from evomarl.rollout import Arena, make_engine
from evomarl.runs.folder import RunFolder
from evomarl.runs.migrations import FORMAT
from tests.helpers import write_config

STORED = Path(__file__).parent / "stored"


@pytest.fixture
def run(train):
    return Path(train("budget.episodes=400")["run_dir"])


@pytest.mark.parametrize("version", [*range(1, FORMAT + 1), "1-more"])
def test_folders_of_every_format_open_whole(version, tmp_path, command):
    sweep = shutil.copytree(STORED / str(version), tmp_path / "sweep")
    runs = [RunFolder(path.parent) for path in sweep.glob("*/config.yaml")]
    assert len(runs) >= 3 and command("report", sweep)[0] == 0
    for folder in runs:
        result, rows = folder.read_json("result.json"), folder.read_progress()
        words = [f"seed={result['seed']}", f"episodes={result.get('return_episodes', 2)}"]
        assert f"return {result['return']:.2f}" in command("evaluate", folder.path, *words)[1]
        assert command("resume", folder.path, f"budget.episodes={2 * result['episodes']}")[0] == 0
        kept = [{name: row[name] for name in rows[0]} for row in folder.read_progress()]
        assert str(kept[: len(rows) - 1]) == str(rows[:-1])
        later = folder.read_json("result.json")
        assert later["episodes"] == pytest.approx(2 * result["episodes"], abs=3)
        assert "return_stderr" in result or later["return"] >= result["return"]


def test_format_1_quality_diversity_goes_on_in_the_episodes_that_scored_its_archive():
    saved = RunFolder(STORED / "1-more/qd").read_tensors("checkpoint.pt")["algorithm"]
    weights, team = saved["cells"]["weights"], evomarl.load_policy(STORED / "1-more/qd")
    arena = Arena(make_engine(evomarl.make_env("mountain_car"), team, CPU))
    rows = torch.arange(len(weights))
    returns = arena.returns(weights, rows, saved["episodes"].expand(len(rows), -1))
    utility = saved["cells"]["utility"]
    assert torch.equal(returns.mean(dim=1), utility[utility.isfinite()])


def truncate(path):
    path.write_bytes(path.read_bytes()[:300])


class Payload:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return Path.touch, (self.marker,)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (truncate, "damaged"),
        (lambda path: torch.save({"weights": torch.ones(3)}, path), "not an evomarl file"),
        (lambda path: torch.save({"format": 99}, path), "format 99"),
        (lambda path: shutil.copy(path.with_name("policy.pt"), path), "not an evomarl checkpoint"),
        (
            lambda path: torch.save({"format": 1, "kind": path.name, "team": 3}, path),
            "does not fit",
        ),
        (lambda path: torch.save(Payload(path.with_name("ran")), path), "damaged"),
    ],
)
def test_a_bad_checkpoint_is_one_line_and_changes_nothing(run, command, spoil, message):
    spoil(run / "checkpoint.pt")
    before = {path: path.read_bytes() for path in run.iterdir()}
    status, output = command("resume", run, "budget.episodes=1000")
    assert status == 1 and message in output and len(output.splitlines()) == 1
    assert {path: path.read_bytes() for path in run.iterdir()} == before


def test_a_class_named_by_a_folder_is_imported_only_with_trust(train, command):
    folder = train("policy._target_=tests.samples.Normed +policy.width=3 budget.episodes=400")[
        "run_dir"
    ]
    with pytest.raises(StoredFileError, match=r"tests\.samples\.Normed.*trust=true"):
        evomarl.load_policy(folder)
    assert type(evomarl.load_policy(folder, trust=True).networks[0]).__name__ == "Normed"
    for words in (["evaluate"], ["replay"], ["export"], ["resume", "budget.episodes=800"]):
        status, output = command(words[0], folder, *words[1:])
        assert status == 1 and "trust=true" in output
        assert command(words[0], folder, *words[1:], "trust=true")[0] == 0


@pytest.mark.parametrize(
    "change",
    [
        lambda c: c["env"].update(_target_="planted.game"),
        lambda c: c["algo"].update(_target_="planted.Settings"),
        lambda c: c["algo"].update(descriptor="planted.describe"),
        lambda c: c["noise"].update(_target_="planted.Noise"),
        lambda c: c["env"].update(library="pettingzoo", id="planted"),
        lambda c: c["env"].update(library="gymnasium", id="planted:Env-v0"),
        lambda c: c["ray"].update(address="127.0.0.1:1"),
    ],
)
def test_a_strangers_config_runs_nothing(run, command, change, monkeypatch):
    (run / "planted.py").write_text("raise AssertionError('imported')")
    monkeypatch.syspath_prepend(run)
    config = RunFolder(run).read_config()
    change(config)
    write_config(RunFolder(run), {**config, "trust": True})
    status, output = command("resume", run, "budget.episodes=1000")
    assert status == 1 and "trust=true" in output


def test_a_config_edited_on_windows_still_resumes(run, command):
    text = (
        (run / "config.yaml")
        .read_text()
        .replace("episodes: 400", "episodes: 1e3")
        .replace("\n", "\r\n")
    )
    (run / "config.yaml").write_bytes(text.encode("utf-8-sig"))
    (run / "result.json").unlink()
    assert "1,000 episodes" in command("resume", run)[1]
