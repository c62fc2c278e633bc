"""One episode of a saved team, as a GIF."""

import io
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont, ImageOps

from evomarl.analysis.saved_run import SavedRun
from evomarl.envs.game import REWARD_UNITS
from evomarl.envs.picture import WALL, Picture, render
from evomarl.envs.stepping.batch import EpisodeBatch
from evomarl.envs.stepping.driver import RETURN
from evomarl.policies import Team
from evomarl.runs.folder import write_together
from evomarl.runs.wording import figure

MARK = "evomarl replay"
MOST_FRAMES, SECONDS, LAST_FRAME_MS = 250, 10, 2000
#: An outside environment's frames are scaled to have a longer side within these pixels.
LEAST_SIDE, MOST_SIDE = 240, 560
CAPTION_HEIGHT = 28


class Moment(NamedTuple):
    step: int
    earned: float
    frame: Picture | Image.Image


def _fitted(pixels: np.ndarray) -> Image.Image:
    image = Image.fromarray(pixels)
    side = min(max(*image.size, LEAST_SIDE), MOST_SIDE)
    smooth = side < max(image.size)
    resampling = Image.Resampling.BILINEAR if smooth else Image.Resampling.NEAREST
    return ImageOps.contain(image, (side, side), resampling)


@torch.no_grad()
def _steps(batch: EpisodeBatch, team: Team, seed: int) -> Iterator[int]:
    memory, generator, step = None, torch.Generator().manual_seed(seed), 0
    batch.shows_endings = False
    batch.reset(seed, torch.zeros(1, dtype=torch.int64))
    yield step
    while not batch.endings[0]:
        actions, memory = team(batch.observations, memory, batch.masks, generator)
        batch.step(actions)
        yield (step := step + 1)


def _moments(batch: EpisodeBatch, team: Team, seed: int, most_frames: int) -> list[Moment]:
    """Nobody knows how long the episode will be, so every other frame goes when there are many."""
    moments, stride = [], 1
    for step in _steps(batch, team, seed):
        if step % stride == 0 or batch.endings[0]:
            frame, earned = batch.frame(), float(batch.totals[0, RETURN]) / REWARD_UNITS
            shown = frame if isinstance(frame, Picture) else _fitted(frame)
            moments.append(Moment(step, earned, shown))
        if len(moments) > most_frames and not batch.endings[0]:
            moments, stride = moments[::2], 2 * stride
    return moments


def _captioned(moment: Moment) -> Image.Image:
    image = render(moment.frame) if isinstance(moment.frame, Picture) else moment.frame
    page = ImageOps.expand(image, (0, 0, 0, CAPTION_HEIGHT), "white")
    caption = f"step {moment.step}   return {figure(moment.earned)}"
    ImageDraw.Draw(page).text((6, image.height + 6), caption, WALL, ImageFont.load_default(15))
    return page.quantize(method=Image.Quantize.FASTOCTREE)  # The default takes ten times as long.


def film(run: SavedRun, seed: int, most_frames: int = MOST_FRAMES) -> tuple[bytes, float]:
    """The GIF, and the episode's return."""
    with closing(run.environment.open_filmed()) as batch:
        moments = _moments(batch, run.team, seed, most_frames)
    first, *others = map(_captioned, moments)
    usual = min(300, max(40, 1000 * SECONDS // len(moments)))
    gif = io.BytesIO()
    first.save(
        gif,
        "GIF",
        save_all=True,
        append_images=others,
        duration=[usual] * len(others) + [LAST_FRAME_MS],
        loop=0,
        comment=MARK,
    )
    return gif.getvalue(), moments[-1].earned


def write_replay(run: SavedRun, path: Path, seed: int) -> float:
    """Returns the episode's return."""
    gif, earned = film(run, seed)
    write_together({path: gif})
    return earned
