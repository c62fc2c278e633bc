"""DE as a run's algorithm, and what its `auto`s mean."""

from typing import Literal

from evomarl.algorithm import Context
from evomarl.envs import Environment
from evomarl.evolution.de.modules import Modules
from evomarl.evolution.de.searcher import DifferentialEvolution
from evomarl.evolution.problem import TeamProblem
from evomarl.evolution.searcher import SearchSettings
from evomarl.settings import Positive, Probability, Size

#: Scaled inputs are about 1, so a team with weights of this size still has its choices open.
AUTO_SPREAD = 0.4
#: An exact score can credit a change to a few weights. A noisy one needs a large change to show.
EXACT_CR, HELD_CR = 0.1, 0.7
#: A Python environment affords few episodes, and they go further as more generations.
USUAL_SIZE, SLOW_SIZE = 200, 32


class DESettings(Modules, SearchSettings):
    popsize: Size | None
    bounds: Positive
    CR: Literal["auto"] | Probability  # type: ignore[assignment]
    spread: Literal["auto"] | Positive | None = None  # type: ignore[assignment]

    def usual_size(self, environment: Environment) -> int:
        return SLOW_SIZE if environment.slow else USUAL_SIZE

    def ignored(self) -> dict[str, str]:
        ignored = {}
        if self.pbest is not None and self.reference != "pbest":
            ignored["algo.pbest"] = "algo.reference is not pbest; set algo.pbest=null"
        if self.horizon is not None and not self.scheduled:
            ignored["algo.horizon"] = "this variant of DE has no schedule"
        return ignored

    def start(self, context: Context) -> DifferentialEvolution:
        settings, problem = dict(self), TeamProblem.for_run(context, self.bounds)
        settings["popsize"] = self.popsize or self.usual_size(context.arena.environment)
        if self.spread == "auto":
            settings["spread"] = AUTO_SPREAD if context.helped else None
        if self.CR == "auto":
            settings["CR"] = HELD_CR if settings["spread"] and problem.noisy else EXACT_CR
        schedule = context.schedule(self.horizon)
        return DifferentialEvolution(
            problem, schedule=schedule, init=context.init, bursts=True, **settings
        )
