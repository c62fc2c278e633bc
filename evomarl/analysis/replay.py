"""One episode of a saved team, as a GIF."""

import io
from pathlib import Path

import torch

from evomarl.analysis.saved_run import SavedRun
from evomarl.envs.game import REWARD_UNITS
from evomarl.envs.picture import render
from evomarl.envs.stepping.driver import RETURN
from evomarl.errors import SettingError
from evomarl.kernels.machine import CPU
from evomarl.runs.folder import write_together
from evomarl.runs.wording import figure

MARK = "evomarl replay"
MOST_FRAMES, SECONDS, LAST_FRAME_MS = 250, 10, 2000


@torch.no_grad()
def write_replay(run: SavedRun, path: Path, seed: int) -> float:
    """Returns the episode's return."""
    game = run.environment.compiled
    if game is None or game.picture is None:
        raise SettingError(f"env={run.config['env']['name']} has no picture to replay")
    batch, memory, generator = game.open_batch(CPU), None, torch.Generator().manual_seed(seed)
    batch.shows_endings = False
    batch.reset(seed, torch.zeros(1, dtype=torch.int64))
    moments = [(batch.states[0].numpy().copy(), 0.0)]
    while not batch.endings[0]:
        actions, memory = run.team(batch.observations, memory, batch.masks, generator)
        batch.step(actions)
        moments.append(
            (batch.states[0].numpy().copy(), float(batch.totals[0, RETURN]) / REWARD_UNITS)
        )

    last = len(moments) - 1
    shown = [*range(0, last, -(-last // MOST_FRAMES)), last]
    frames = [
        render(
            game.picture(game.named(moments[t][0])), f"step {t}   return {figure(moments[t][1])}"
        )
        for t in shown
    ]
    durations = [min(300, max(40, 1000 * SECONDS // len(frames)))] * (len(frames) - 1) + [
        LAST_FRAME_MS
    ]
    gif = io.BytesIO()
    frames[0].save(
        gif,
        "GIF",
        save_all=True,
        append_images=frames[1:],
        duration=durations,
        loop=0,
        comment=MARK,
    )
    write_together({path: gif.getvalue()})
    return moments[-1][1]
