"""Record-keeping for the engines that play a step at a time."""

from torch import Tensor

from evomarl.envs.stepping.batch import EpisodeBatch
from evomarl.rollout.engine import Trajectories


class Recorder:
    """Writes each step of a chunk of episodes onto the tape, from the row `first` on."""

    def __init__(self, tape: Trajectories, first: int) -> None:
        self.tape, self.first = tape, first

    def see(self, batch: EpisodeBatch, live: Tensor, step: int) -> None:
        tape, rows = self.tape, self.first + live
        tape.observations[rows, step] = batch.observations
        tape.alive[rows, step] = batch.alive
        if step:
            tape.rewards[rows, step - 1] = batch.rewards.float()
        if batch.masks is not None:
            tape.allow_all(batch.masks.shape[-1])[rows, step] = batch.masks
        if tape.global_states is not None and batch.global_states is not None:
            tape.global_states[rows, step] = batch.global_states

    def note(self, proposed: Tensor, live: Tensor, step: int) -> None:
        self.tape.actions[self.first + live, step] = proposed.float()
