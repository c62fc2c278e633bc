"""The answer to "which is better?", in plain words."""

from collections.abc import Sequence

from evomarl.analysis.standings import Contest, Entrant, Group, Overall
from evomarl.analysis.statistics import LEAST_RUNS, is_ahead
from evomarl.runs import wording
from evomarl.runs.budget import LIMITS
from evomarl.runs.wording import BASELINE_NAMES, figure

MOST_NAMED = 4
#: A win at equal time may not hold where steps are dear, if it took this many times the steps.
NOTABLE_RATIO = 5
ZERO_SUM = "the team's reward is always zero"


def _listed(words: Sequence[str]) -> str:
    if len(words) > MOST_NAMED + 1:
        words = [*words[:MOST_NAMED], f"{len(words) - MOST_NAMED} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _named(entrants: Sequence[Entrant]) -> str:
    """A name may have commas of its own."""
    names = (f'"{each.name}"' if "," in each.name else each.name for each in entrants)
    values = (figure(each.estimate.value) for each in entrants)
    return _listed([f"{name} ({value})" for name, value in zip(names, values, strict=True)])


def leaders(entrants: Sequence[Entrant]) -> list[Entrant]:
    """The first, and those that it is not clearly ahead of."""
    return [e for e in entrants if e is entrants[0] or not is_ahead(entrants[0].scores, e.scores)]


def _call(entrants: Sequence[Entrant]) -> str:
    first, close = entrants[0], leaders(entrants)
    behind = [each for each in entrants if not any(each is other for other in close)]
    seeds = min(len(own) for each in close for own in each.scores)
    if not behind and seeds < LEAST_RUNS:
        return f"Too few seeds to call: {_named(entrants)}. It takes at least {LEAST_RUNS}."
    lead = f"{_named([first])} is ahead of {_named(behind)}." if behind else ""
    if len(close) > 1:
        tie = f"Too close to call between {_named(close)}, given the spread of {seeds} seeds."
        lead = f"{tie} {lead}".strip()
    rivals = {each.family for each in entrants} - {None, first.family}
    if first.family and rivals and not rivals & {each.family for each in close}:
        return f"{first.family.capitalize()} wins. {lead}"
    return lead


def _baselines(game: Contest, names: Sequence[str]) -> str:
    return _listed([f"{BASELINE_NAMES[n]} ({figure(game.baselines[n].mean)})" for n in names])


def _budget(game: Contest) -> str | None:
    """None if it is not the same for all."""
    if any(f"budget.{name}" in game.names for name in LIMITS):
        return None
    given = ((name, game.runs[0].settings.get(f"budget.{name}")) for name in LIMITS)
    return " or ".join(_amount(limit, name.removeprefix("env_")) for name, limit in given if limit)


def _amount(limit: float | str, units: str) -> str:
    number = limit if isinstance(limit, str) else f"{limit:,.10g}"
    return f"{number} {units.removesuffix('s') if limit == 1 else units}"


def _caveats(game: Contest) -> list[str]:
    found = []
    if game.scale:
        idlers = [group for group in game.scored if game.unbeaten(group)]
        if idlers:
            best = max(game.baselines, key=lambda name: game.baselines[name].mean)
            found.append(f"Not clearly better than {_baselines(game, [best])}: {_named(idlers)}.")
    if game.scale and (first := game.scored[0]).family:
        rival = next((g for g in game.scored if g.family not in (None, first.family)), first)
        if (ratio := first.spent("env_steps") / max(rival.spent("env_steps"), 1)) >= NOTABLE_RATIO:
            found.append(f"{first.name} played {ratio:,.0f} times the steps of {rival.name}.")
    if _budget(game) is None:
        found.append("The budgets differ, so this is not an even race.")
    if unfinished := sum(not run.finished for run in game.runs):
        found.append(f"{unfinished} of {len(game.runs)} runs did not finish.")
    return found


def of_group(game: Contest, group: Group) -> str:
    """Says so if a group's typical team is no better than a baseline."""
    if game.zero_sum:
        return ZERO_SUM
    return wording.no_better_than(names) if group.scored and (names := game.unbeaten(group)) else ""


def of_game(game: Contest) -> str:
    if not game.scored:
        answer = "No run gave a return."
    elif game.zero_sum:
        answer = f"Nothing can win, since {ZERO_SUM}."
    elif game.baselines and not game.scale:
        unbeaten = _baselines(game, game.unbeaten(game.scored[0]))
        answer = f"Nothing beat {unbeaten.replace(' and ', ' or ')}."
    elif len(game.scored) > 1:
        answer = _call(game.scored)
    else:
        beaten = f"beats {_baselines(game, list(game.baselines))}" if game.scale else "is alone"
        answer = f"{_named(game.scored)} {beaten}."
    return " ".join([answer, *_caveats(game)])


def of_all(games: Sequence[Contest], overall: Overall | None) -> list[tuple[str, str]]:
    """Each verdict with what it is about, the one over all games first."""
    each = [
        (f"{game.title}, in {budget}" if (budget := _budget(game)) else game.title, of_game(game))
        for game in games
    ]
    if overall is None or len(overall.entrants) < 2:
        return each
    count, left_out = len(overall.games), len(games) - len(overall.games)
    about = f"the {count} games on which anything was learnt" if left_out else f"{count} games"
    return [(f"Over {about}, in normalised scores", _call(overall.entrants)), *each]
