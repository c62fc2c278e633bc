"""DE's settings. Every optional module is off unless named, which leaves rand/1/bin."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from evomarl.settings import Count, NonNegative, Positive, Probability, Settings, Size

Correction = Literal[
    "none", "saturate", "resample", "cotn", "toroidal", "mirror", "midpoint",
    "exp_target", "exp_center", "exp_spread",
]  # fmt: skip


class Modules(Settings):
    """docs/algorithms.md explains each."""

    popsize: Size
    F: Annotated[Positive, Field(le=2)]
    CR: Probability
    #: Keeps values within this of zero. None takes the problem's own bounds, if it has any.
    bounds: Positive | None = None
    #: On a random game, holds each weight's deviation over the population at this.
    spread: Positive | None = None

    base: Literal["rand", "best", "target"] = "rand"
    reference: Literal["none", "rand", "best", "pbest"] = "none"
    pbest: Annotated[Positive, Field(le=1)] | None = None
    differences: Literal[1, 2] = 1
    weighted_F: bool = False
    dither: Probability = 0
    archive: Literal["none", "modde", "jade"] = "none"
    archive_rate: Annotated[Positive, Field(ge=1)] = 2

    crossover: Literal["binomial", "exponential"] = "binomial"
    eigenvector: bool = False
    correction: Correction = "saturate"

    adapt_F: Literal["none", "shade", "shade_mean", "jde"] = "none"
    adapt_CR: Literal["none", "shade", "lshade", "jde"] = "none"
    memory_size: Annotated[Count, Field(le=1_000_000)] = 100
    jso_caps: bool = False
    final_popsize: Count | None = None
    horizon: Size | None = None

    sampler: Literal["uniform", "gaussian", "sobol", "halton", "latin"] = "uniform"
    oversampling: NonNegative = 0
    opposite_start: bool = False
    opposite_rate: Probability = 0

    patience: Count | None = None
    min_diversity: NonNegative = 0
    on_stall: Literal["restart", "stop"] = "restart"

    @property
    def donors(self) -> int:
        """Members that a mutant draws, all distinct from each other and from the target."""
        drawn = (self.base == "rand") + (self.reference == "rand") + 2 * self.differences
        return drawn - (self.archive == "modde")

    @property
    def ranked(self) -> bool:
        return self.base == "best" or self.reference in ("best", "pbest")

    @property
    def scheduled(self) -> bool:
        return self.weighted_F or self.jso_caps or self.final_popsize is not None

    @property
    def local(self) -> bool:
        """Whether a member's next row depends only on the present rows of a few others."""
        adapts = (self.adapt_F, self.adapt_CR) != ("none", "none")
        pooled = self.ranked or self.archive != "none" or self.eigenvector or self.opposite_rate
        return not (adapts or pooled or self.scheduled)

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.weighted_F and self.reference == "none":
            raise ValueError("weighted_F scales the pull to the reference, so it needs a reference")
        return self
