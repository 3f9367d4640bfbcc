"""What a sweep's confirmation showed, as plain data. `status` loads this, so it needs no scipy."""

from collections.abc import Iterable, Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Finding = Literal["better", "worse", "no clear difference", "not tested", "depends on the series"]
Value = int | float | str
"""A value of a curve's parameter: a number, or a keyword such as `auto`."""
VERDICT_VERSION = 2
_MAX_DIGITS = 10


def format_number(value: float, n_digits: int = 3) -> str:
    """Writes a number to some significant digits, with no exponent unless it is tiny or huge."""
    rounded = float(f"{value:.{n_digits}g}")
    if 100 <= abs(rounded) < 1e9:
        return f"{rounded:,.0f}"
    return f"{value:#.{n_digits}g}" if value else "0"


def format_ratio(value: float, min_digits: int = 3) -> str:
    """Writes a ratio with as many digits as it takes to show on which side of 1 it lies."""
    enough = (n for n in range(min_digits, _MAX_DIGITS) if float(f"{value:.{n}g}") != 1)
    return format_number(value, next(enough, min_digits))


def format_value(value: object) -> str:
    """Returns a parameter's value as text, with every digit that a search can give it."""
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def sort_values(values: Iterable[Value]) -> list[Value]:
    """Returns the numbers in ascending order, followed by the keywords."""
    return sorted(values, key=lambda value: (isinstance(value, str), value))


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Interval(_Frozen):
    """An estimate with its 95% interval. The ends are None with too few seeds or rows."""

    estimate: float
    low: float | None
    high: float | None

    @property
    def _digit_count(self) -> int:
        """The fewest significant digits, from 3 on, at which the two ends differ."""
        low, high = self.low or 0, self.high or 0
        return next(
            (n for n in range(3, _MAX_DIGITS) if format_number(low, n) != format_number(high, n)), 3
        )

    @property
    def estimate_text(self) -> str:
        """The estimate with as many digits as the ends have."""
        return format_ratio(self.estimate, self._digit_count)

    @property
    def ends(self) -> str:
        """The interval in words, such as `0.120 to 0.150`."""
        if self.low is None or self.high is None:
            return "no interval"
        return " to ".join(format_ratio(end, self._digit_count) for end in (self.low, self.high))

    def __str__(self) -> str:
        return f"{self.estimate_text} ({self.ends})"


class Comparison(_Frozen):
    """One model against a reference, on the same seeds and data.

    Attributes:
        ratio: For a ratio objective, the model's loss (or count) over the reference's.
        difference: For any other, the model's score minus the reference's.
        outcome: "better" or "worse" if the whole interval lies on that side of no effect. Over
            series that disagree, it "depends on the series" if the score's floor would decide.
            Without an interval, it is "not tested".
    """

    ratio: Interval | None = Field(None, exclude_if=lambda interval: interval is None)
    difference: Interval | None = Field(None, exclude_if=lambda interval: interval is None)
    outcome: Finding

    @property
    def effect(self) -> Interval:
        """The ratio or the difference, whichever it has."""
        effect = self.ratio or self.difference
        assert effect
        return effect


class CaseVerdict(_Frozen):
    """One model on one case.

    Attributes:
        dataset: The case's name.
        score: Over the seeds. None if the objective is undefined on the case.
        versus_winner: None for the winner itself, if the winner failed, and without a `score`.
    """

    dataset: str
    score: Interval | None
    versus_winner: Comparison | None


class ModelVerdict(_Frozen):
    """One model over all cases. A model that failed has only its `failure`.

    Attributes:
        same_as: An earlier model with identical results, with which it is shown as one.
        score: Over the cases that have one. None if none has.
    """

    name: str
    model: str
    same_as: str | None = None
    failure: str | None = None
    score: Interval | None = None
    versus_winner: Comparison | None = None
    datasets: Sequence[CaseVerdict] = []


# The study's fields are named after the one parameter that format 1 studied, and `status --json`
# shows them. `alpha` is the studied parameter, and `one_layer` the model in which it is off.


class ValueRange(_Frozen):
    """The values from `low` up to but not including `high`, unless that turns the part off."""

    low: float
    high: float
    includes_one_layer: bool = False
    symbol: str = "α"

    def __str__(self) -> str:
        if self.low == self.high:
            return f"{self.symbol} = {self.low:g}"
        sign = "≤" if self.includes_one_layer else "<"
        return f"{self.low:.3g} ≤ {self.symbol} {sign} {self.high:.3g}"


class CurvePoint(_Frozen):
    """One measured value.

    Attributes:
        alpha: The value that was run.
        same_model: All the values that give this very model; None for a keyword such as `auto`.
        score: With a pointwise interval.
        versus_one_layer: With an interval that holds for all values at once; None for `off`.
        versus_best: With such an interval too; None for the best.
        is_like_best: Whether it is the best, or was tested and shows no clear difference from it.
    """

    alpha: float | str
    same_model: ValueRange | None
    score: Interval
    versus_one_layer: Comparison | None
    versus_best: Comparison | None = None
    is_like_best: bool


class ParameterCurve(_Frozen):
    """The score against the parameter, on one dataset or (`dataset` None) overall.

    Attributes:
        points: In rising order.
        best: The value that is exported: by `export`, or for a dataset by `export --dataset`. The
            selection chose it, so another point may have a lower score.
        best_trial: Set if `best` is not among `points`, because it is this trial, which also
            differs from the winner in other parameters.
        like_best: The runs of measured values that cannot be told from the best.
        beats_one_layer: Whether any value clearly does, allowing for how many were tried.
        significance: The risk at which any two values are compared, on the whole page.
    """

    dataset: str | None
    points: list[CurvePoint]
    best: CurvePoint
    best_trial: int | None = None
    like_best: list[ValueRange]
    beats_one_layer: bool
    significance: float | None = None


class CurveVerdict(_Frozen):
    """The winner's config at several values. `failures` gives the reason for each left out."""

    overall: ParameterCurve
    datasets: list[ParameterCurve]
    failures: dict[str, str] = {}


class BestValue(_Frozen):
    """The winner's value of the curve's parameter, and how each other value compares with it.

    Attributes:
        parameter: The parameter's name in the spec.
        value: The winner's value, which is exported.
        tied: The values that show no clear difference in a test, or are the same model.
        better: Those that are clearly better. The measurement then contradicts the selection.
        worse: Those that are clearly worse.
        not_tested: Those without an interval.
    """

    parameter: str
    value: Value
    tied: list[Value]
    better: list[Value]
    worse: list[Value]
    not_tested: list[Value]


class Verdict[ModelT: ModelVerdict = ModelVerdict](_Frozen):
    """What the fresh seeds and held-out rows showed.

    Attributes:
        version: 1 in formats 1 and 2. `Record.verdict` upgrades such a verdict.
        n_seeds: Fresh seeds for each model and dataset.
        models: The winner, then every compared model.
        best_value: Set if a searched parameter gets a curve, even if the curve was not measured.
        alpha: The curve of the model's own studied parameter, or `curve` that of another.
        sentences: The answer in plain words, in at most five. `notes` has what else to know.
    """

    version: int = 1
    n_seeds: int
    models: list[ModelT]
    best_value: BestValue | None = None
    alpha: CurveVerdict | None = None
    curve: CurveVerdict | None = None
    sentences: list[str]
    notes: list[str] = []

    @property
    def winner(self) -> ModelT:
        """The config that the search chose. A compared model may still have beaten it."""
        return self.models[0]

    @property
    def study(self) -> CurveVerdict | None:
        """The curve, whichever its parameter is."""
        return self.alpha or self.curve

    @property
    def distinct(self) -> list[ModelT]:
        """The models, with equal ones merged under all their names."""
        return [
            model.model_copy(
                update={"name": " = ".join([model.name, *self.list_duplicates(model)])}
            )
            for model in self.models
            if model.same_as is None
        ]

    def list_duplicates(self, model: ModelVerdict) -> list[str]:
        """Returns the names of the later models that are the same."""
        return [other.name for other in self.models if other.same_as == model.name]
