"""`compare` runs what is missing and nothing else, and never takes one run for another."""

import importlib
import signal
import sys
from pathlib import Path
from xml.etree import ElementTree

import gymnasium
import numpy as np
import pytest

import evomarl
from evomarl.analysis import report, style
from evomarl.errors import EvomarlError
from evomarl.runs.configs import presets
from evomarl.runs.folder import RunFolder
from evomarl.studies import entries, study_files
from tests.helpers import contents, custom, wait_until

QUICK = ("env=switch2", "budget.episodes=2000")


@pytest.fixture
def compare(tmp_path, monkeypatch):
    """In this process, and without figures. Gives the folders of the comparison's runs."""
    monkeypatch.setattr(report, "_figures", lambda *_: {})

    def run(*words, **settings):
        settings = {"out": tmp_path / "out", "jobs": 1, "seeds": 1, **settings}
        return set(evomarl.compare(*words, **settings).results["run_dir"])

    return run


def test_one_command_gives_a_verdict_figures_and_tables(cli, tmp_path):
    words = ["env=switch2,checkers", "algo=de,random", "seeds=4", "budget.episodes=60000"]
    done = cli("compare", *words)
    assert done.returncode == 0 and "16 runs to go" in done.stderr, done.stderr
    assert "Traceback" not in done.stderr and "Over 2 games" in done.stdout
    out = tmp_path / "outputs/compare-checkers-switch2"
    table, curves = evomarl.load_results(out), evomarl.load_results(out, curves=True)
    assert table.groupby(["env", "algo"])["seed"].apply(sorted).tolist() == [[0, 1, 2, 3]] * 4
    assert set(table["episodes"]) == {60000} and set(table["idle"]) == {-10, -2}
    alone = evomarl.train("env=checkers", "seed=2", words[-1], run_dir=tmp_path / "alone")
    (value,) = table.query("env == 'checkers' and algo == 'de' and seed == 2")["return"]
    assert value == alone["return"]
    last = curves.groupby("run_dir")["return"].last()
    assert last.to_dict() == table.set_index("run_dir")["return"].to_dict()

    page = (out / "report/index.html").read_text()
    assert page.index("Over 2 games") < page.index("<table") and page.count("image/gif") == 2
    for name in ("games", "overall", "profiles", "efficiency", "curves-1", "curves-2"):
        assert (out / f"report/{name}.pdf").read_bytes().startswith(b"%PDF")
        assert style.COLOURS["de"].lower() in (out / f"report/{name}.svg").read_text()
    middle = np.sort(table.query("env == 'checkers' and algo == 'de'")["return"])[1:3].mean()
    for text in (done.stdout, *((out / f"report/returns.{k}").read_text() for k in ("md", "tex"))):
        assert f"{middle:.2f}" in text


def test_only_what_is_missing_is_run(compare, tmp_path):
    (first,) = compare(*QUICK, algo="de")
    before = contents(first)
    more = compare("env=switch2", "budget.episodes=2e3", algo=["random", "de"], seeds=[0, 7])
    assert len(more) == 4 and first in more and contents(first) == before
    assert len(list(tmp_path.rglob("result.json"))) == 4


def test_a_run_with_other_settings_is_not_reused(compare, command):
    (first,) = compare(*QUICK, algo="de")
    assert first not in compare(*QUICK, algo={"name": "de", "F": 0.4})
    assert first not in compare(*QUICK, "env.max_steps=20", algo="de")
    assert compare(*QUICK, "checkpoint_seconds=5", algo="de") == {first}
    assert command("resume", first, "budget.episodes=4000")[0] == 0
    (second,) = compare(*QUICK, algo="de")
    assert second != first and RunFolder(second).read_json("result.json")["episodes"] == 2000


def test_a_run_under_other_compiled_rules_is_not_reused(compare, command, monkeypatch, tmp_path):
    words = [*custom("edited_quiz").split(), "algo=de", "budget.episodes=400"]
    monkeypatch.setenv("PAY", "1")
    (first,) = compare(*words)
    assert compare(*words) == {first}
    monkeypatch.setenv("PAY", "10")
    Path(first, "result.json").unlink()
    status, output = command("resume", tmp_path / "out", "trust=true")
    assert status == 1 and "has changed since" in output
    assert first not in compare(*words)


ENV = """
import gymnasium, numpy as np
import prizes

class Guess(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        return np.ones(1, np.float32), {}

    def step(self, action):
        return np.ones(1, np.float32), prizes.pay(action), True, False, {}
"""
SMALL = {"algo": "de", "budget": {"episodes": 100}}


def test_an_edit_that_random_play_never_meets_still_counts(compare, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "guessing.py").write_text(ENV)
    found = []
    for jackpot in (5, 5, 500):
        text = f"def pay(action):\n    return {jackpot} if action == 99 else action\n"
        (tmp_path / "prizes.py").write_text(text)
        for module in ("guessing", "prizes"):
            monkeypatch.delitem(sys.modules, module, raising=False)
        importlib.invalidate_caches()
        found += compare("env.id=guessing:Guess", **SMALL)
    assert found[0] == found[1] != found[2]


@pytest.mark.slow
def test_classes_without_names_are_told_apart_and_reach_the_workers(compare):
    def paying(prize):
        class Guess(gymnasium.Env):
            observation_space = gymnasium.spaces.Box(0, 1, (1,))
            action_space = gymnasium.spaces.Discrete(2)

            def reset(self, seed=None, options=None):
                return np.ones(1, np.float32), {}

            def step(self, action):
                return np.ones(1, np.float32), prize * action, True, False, {}

        return Guess

    folders = compare(env=[paying(1), paying(7)], jobs=None, **SMALL)
    table = evomarl.load_results(*folders)
    assert sorted(table["return"]) == [1, 7] and table["game"].nunique() == 2
    assert compare(env=[paying(1), paying(7)], **SMALL) == folders
    assert len(compare(env=[paying(1), paying(8)], **SMALL) & folders) == 1


def test_a_setting_goes_to_the_presets_that_have_it():
    words = ["env=switch2,lbf", "env.task=5x5-2p-1f,6x6-2p-1f", "algo.F=0.3,0.6", "algo=de,es"]
    found = entries.entries_of([entries.Line(words)])
    assert sorted((e.game, e.config["algo"].get("F", 0)) for e in found) == [
        (game, F) for game in ("lbf 5x5-2p-1f", "lbf 6x6-2p-1f", "switch2") for F in (0, 0.3, 0.6)
    ]
    assert {(e.config["budget"]["seconds"], e.config["threads"]) for e in found} == {(30, 1)}


def test_a_contenders_own_settings_are_never_dropped(compare):
    cem = {"_target_": "evotorch.algorithms.CEM", "popsize": 50, "parenthood_ratio": 0.2}
    contenders = [{"name": "de", "popsize": 50}, cem]
    folders = compare(*QUICK, algo=contenders)
    assert set(evomarl.load_results(*folders)["algo.popsize"]) == {50}
    assert compare(*QUICK, algo=contenders) == folders
    with pytest.raises(EvomarlError, match=r"algo\.F is not a setting"):
        compare(*QUICK, algo=["de", {"name": "es", "F": 0.3}])


def test_an_algorithm_that_does_not_suit_is_left_out(compare, tmp_path):
    assert len(compare("env=mountain_car", "algo=de,vdn", "budget.episodes=400")) == 1
    assert "vdn is left out of mountain_car" in (tmp_path / "out/report/index.html").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("algo=de", "env must be set"),
        ("env=swich2", "did you mean switch2"),
        ("env=switch2 algo.G=1", "algo.G is not a setting"),
        ("env=switch2 algo=de,es algo.F=9", "de on switch2: algo.F=9"),
        ("env=switch2 seeds=0", "seeds="),
        ("env=switch2 seeds=10000000", "over 100,000 runs"),
        ("env=switch2 jobs=9999", "take each other's time"),
        ("env=switch2 hydra.run.dir=x", "use out="),
        ("env=mountain_car algo=vdn", "Q-learning needs discrete actions"),
        ("study=nothing", "one of beyond"),
        ("study=suite env=switch2", "names its own games"),
    ],
)
def test_a_bad_question_is_refused_before_any_file(command, tmp_path, words, message):
    status, output = command("compare", "jobs=1", *words.split(), f"out={tmp_path / 'out'}")
    assert status == 1 and message in output and not (tmp_path / "out").exists()


def test_a_folder_with_other_work_is_refused(compare, train):
    folder = train("budget.episodes=200")["run_dir"]
    before = contents(folder)
    with pytest.raises(EvomarlError, match="already holds a run"):
        compare(*QUICK, out=folder)
    assert contents(folder) == before


def test_a_failed_run_is_named_and_the_rest_go_on(command, tmp_path):
    words = ["algo=de,es", "algo.popsize=5", "seeds=1", "jobs=1", f"out={tmp_path}"]
    status, output = command("compare", *QUICK, *words)
    assert status == 1 and "should be even" in output and "1 of 2 runs never started" in output


@pytest.mark.slow
def test_an_interrupted_comparison_goes_on_to_the_same_results(cli, tmp_path):
    words = ["compare", "env=checkers", "algo=de", "seeds=3", "budget.episodes=8e5", "out=out"]
    process = cli(*words, wait=False)
    wait_until(lambda: any(tmp_path.rglob("progress.csv")), process)
    process.send_signal(signal.SIGINT)
    errors = process.communicate()[1]
    assert process.returncode == 130 and "the same command" in errors and "Traceback" not in errors
    assert any(tmp_path.rglob("checkpoint.pt")) and not (tmp_path / "out/report").exists()
    assert cli(*words).returncode == 0
    unbroken = evomarl.train("env=checkers", words[-2], run_dir=tmp_path / "whole")
    first = evomarl.load_results(tmp_path / "out").query("seed == 0").iloc[0]
    assert (first["return"], first["env_steps"]) == (unbroken["return"], unbroken["env_steps"])


def test_a_study_of_ones_own_keeps_its_text_as_text(command, tmp_path):
    name = r"[A&B_1] $x^2$ <i>|\\ 100%"
    text = f"""# Étude
common: budget.episodes=9e9 seed=3,4
grids:
  first:
    sweep: env=switch2 algo=de
    variants: ["", algo=random]
    threshold: -1
    real_episodes: 2
    published: {{'{name}': 7.5}}
"""
    (tmp_path / "mine.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    words = [f"study={tmp_path / 'mine.yaml'}", "budget.env_steps=1e5", "scale=linear", "jobs=1"]
    assert command("compare", *words, f"out={tmp_path / 'out'}")[0] == 0
    assert evomarl.load_results(tmp_path / "out")["budget.episodes"].isna().all()
    files = {k: v.decode(errors="ignore") for k, v in contents(tmp_path / "out/report").items()}
    assert "<i>" not in files["index.html"] and "2 of 2" in files["index.html"]
    assert "in the real package -0.60" in files["index.html"]
    assert r"\[A\&B\_1\] \$x^2\$ \<i\>\|\\\\ 100%" in files["details.md"]
    assert r"{[}A\&B\_1{]} \$x\textasciicircum{}2\$ \textless{}i" in files["details.tex"]
    assert f"{name}: 7.5" in "".join(ElementTree.fromstring(files["curves-1.svg"]).itertext())


@pytest.mark.slow
@pytest.mark.parametrize("name", presets("experiment"))
def test_every_study_can_be_read(name):
    lines = study_files.lines_in(name, [entries.Line()])
    found = entries.entries_of(lines if name == "suite" else lines[-1:])
    assert found and all(entry.seeds for entry in found)
    if name == "suite":
        assert len({entry.game for entry in found}) == 11 and len(found) == 44
