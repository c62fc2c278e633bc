"""The same number of episodes for every candidate."""

import pydantic

from evomarl.evolution.noise.contest import Contest, Noise, Share, Verdict
from evomarl.settings import Repeats


class Fixed(Noise):
    @pydantic.validate_call
    def __init__(self, *, episodes: Repeats, share: Share) -> None:
        super().__init__()
        self.episodes, self.share = episodes, share

    def judge(self, contest: Contest) -> Verdict:
        means = contest.sample(None, self.episodes, self.share).mean(dim=-1)
        return Verdict(means, means)
