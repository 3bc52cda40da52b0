"""What a search may vary, and the values that Optuna proposes to try next."""

import math
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, get_args, get_origin

from covey.config.keys import assignments
from covey.config.settings import TrainingSettings
from covey.config.validation import declared_range, options
from covey.errors import CoveyError, require_known
from covey.ranges import Choice, Range

RANDOM_TRIALS = 5  # before TPE takes over. Optuna's 10 would be a third of a ten-minute search
ATTEMPTS = 100  # to find values that are new and valid

Space = dict[str, Range | Choice]
Ranges = Mapping[str, Range | Choice | str]


@dataclass
class Trial:
    """One run of a search.

    Attributes:
        number: Its place in the search, and its folder's name in `trials/`. Trial 0 is the default.
        values: The value of each setting that is searched.
        score: Its last evaluation during training, or `None` if it failed or is unfinished.
        stopped_early: Whether it was ended as hopeless, or as too slow for the time that was left.
        error: `None`, or the reason that it failed.
    """

    number: int
    values: dict[str, Any]
    error: str | None = None
    score: float | None = None
    stopped_early: bool = False
    quarters: dict[int, float] = field(default_factory=dict)  # its score after each quarter of training
    compile_seconds: float = 0.0
    train_seconds: float = 0.0


def space_of(settings: TrainingSettings, fixed: Container[str], given: Ranges) -> Space:
    """The declared ranges of the settings that are not fixed, and the ranges that the user has given."""
    sections = {"net": type(settings.net), "algo": type(settings.algo)}
    hints = {f"{section}.{name}": hint for section, cls in sections.items() for name, hint in options(cls).items()}
    del hints["algo.name"]  # each algorithm has other settings
    declared = {key: found for key, hint in hints.items() if (found := declared_range(hint))}
    if settings.net.user_network:  # a field of a user's network can declare the range of the setting of its name
        own = {f"net.{name}": hint for name, hint in options(settings.net.user_network.user_class).items()}
        declared |= {key: found for key, hint in own.items() if key in hints and (found := declared_range(hint))}
    space = {key: values for key, values in declared.items() if key not in fixed}
    for key, values in given.items():
        if key == "algo.name" or not key.startswith(("net.", "algo.")):
            raise CoveyError(f"{key} cannot be searched. Give a range to a setting of the network or the algorithm.")
        require_known("setting", key, hints)
        space[key] = values if isinstance(values, Range | Choice) else _parsed(key, values, declared.get(key))
    if not space:
        raise CoveyError("Every setting that declares a range is fixed. Set fewer of them, or add a --range.")
    return {key: _typed(key, space[key], hint) for key, hint in hints.items() if key in space}


def _typed(key: str, values: Range | Choice, hint: Any) -> Range | Choice:
    """A range's ends get the setting's type, which says whether it is drawn in whole numbers."""
    kind = get_args(hint)[0] if get_origin(hint) is Annotated else hint
    if isinstance(values, Choice):
        return values
    if kind is float:
        return replace(values, low=float(values.low), high=float(values.high))
    if kind is not int or math.ceil(values.low) >= math.floor(values.high):
        raise CoveyError(f"{key} does not have several values from {values}. List its values, as in {key}=A,B.")
    return replace(values, low=math.ceil(values.low), high=math.floor(values.high))


def _parsed(key: str, text: object, declared: Range | Choice | None) -> Range | Choice:
    """LOW:HIGH, which keeps the declared scale, LOW:HIGH:log, or A,B,C."""

    def value(word: str) -> Any:
        return assignments([f"{key}={word}"])[key]

    try:
        match text.split(":") if isinstance(text, str) else []:
            case [low, high]:
                log = isinstance(declared, Range) and declared.log and Range(value(low), value(high)).low > 0
                return Range(value(low), value(high), log)
            case [low, high, "log"]:
                return Range(value(low), value(high), log=True)
            case [words]:
                return Choice(*(value(word) for word in words.split(",") if word.strip()))
    except CoveyError as error:
        raise CoveyError(f"In the range of {key}: {error}") from error
    raise CoveyError(f"The range of {key} must look like 0.1:0.5, 0.001:0.1:log or 16,32,64, not {text!r}.")


def proposals(space: Space, trials: Sequence[Trial], sign: int, seed: int) -> Iterator[dict[str, Any]]:
    """Values that have not been tried, beginning with TPE's choice. The rest are random, in case that is invalid.

    The study is built from the trials each time, so that the search's folder is its only state.
    """
    import optuna
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
    from optuna.trial import TrialState, create_trial

    def distribution(values: Range | Choice) -> Any:
        if isinstance(values, Choice):
            return CategoricalDistribution(values.values)
        kind: Any = IntDistribution if isinstance(values.low, int) else FloatDistribution
        return kind(values.low, values.high, log=values.log)

    def as_optuna(trial: Trial) -> Any:
        # A failed trial counts as pruned before its first score, so that TPE avoids its neighbourhood.
        state = TrialState.PRUNED if trial.error or trial.stopped_early else TrialState.COMPLETE
        state = TrialState.RUNNING if trial.score is None and not trial.error else state
        score, params = trial.score if state == TrialState.COMPLETE else None, _within(space, trial.values)
        own = {key: distributions[key] for key in params}
        return create_trial(
            state=state, value=score, params=params, distributions=own, intermediate_values=trial.quarters
        )

    distributions, verbosity = {key: distribution(x) for key, x in space.items()}, optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)  # it would announce each study
    study = optuna.create_study(direction="maximize" if sign > 0 else "minimize")
    optuna.logging.set_verbosity(verbosity)
    study.add_trials(map(as_optuna, trials))
    seed = (seed * 10_007 + len(trials)) % 2**32  # or every call would draw the same values
    study.sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, multivariate=True, seed=seed)
    for attempt in range(ATTEMPTS):
        asked = study.ask(distributions).params
        values = _within(space, {key: float(f"{x:.3g}") if isinstance(x, float) else x for key, x in asked.items()})
        values |= {key: asked[key] for key in space if isinstance(space[key], Choice)}  # which are not rounded
        if all(values != trial.values for trial in trials):
            yield values
        if not attempt:
            study.sampler = optuna.samplers.RandomSampler(seed)


def _within(space: Space, values: Mapping[str, Any]) -> dict[str, Any]:
    """Optuna refuses values outside the space, as the default's may be. They are clipped, or left out of a choice."""
    clipped = {key: min(max(values[key], x.low), x.high) for key, x in space.items() if isinstance(x, Range)}
    return clipped | {key: values[key] for key, x in space.items() if isinstance(x, Choice) and values[key] in x.values}
