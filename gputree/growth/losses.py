"""The losses of boosting: where their scores start, and the scales of their fixed-point sums."""

import math
from decimal import Context, Decimal
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputree.backends.protocol import Marking, Scorer
from gputree.backends.switch import at_home
from gputree.data.arrays import to_host
from gputree.data.problem import Problem
from gputree.data.weights import Weights
from gputree.kernels import layout

_GRADIENT_BITS, _HESSIAN_BITS = 40, 28  # few enough that a count can share a word with either
_EXPONENT_STEP = 4  # scales move by this many bits, so they seldom move
_LEAST_SHARE = 1e-15  # of a class that has no weight
_KINDS = {
    "squared_error": layout.SQUARED_LOSS,
    "absolute_error": layout.PINBALL_LOSS,
    "quantile": layout.PINBALL_LOSS,
    "poisson": layout.POISSON_LOSS,
    "gamma": layout.GAMMA_LOSS,
}


class Loss(NamedTuple):
    """A loss as the kernels take it."""

    kind: int
    quantile: float
    unit_exponent: int  # of a residual
    factor: float  # turns the kernels' loss into the user's

    @classmethod
    def named(cls, name: str, quantile: float, n_classes: int, range_exponent: int) -> "Loss":
        """`range_exponent` is that of a regression's targets."""
        if n_classes:
            return cls(layout.LOGISTIC_LOSS if n_classes == 2 else layout.SOFTMAX_LOSS, 0.0, 0, 1.0)
        if name in ("poisson", "gamma"):
            return cls(_KINDS[name], 0.0, 0, 1.0)
        unit = 2.0**range_exponent
        factor = unit * {"squared_error": unit, "absolute_error": 2, "quantile": 1}[name]
        return cls(_KINDS[name], quantile if name == "quantile" else 0.5, range_exponent, factor)

    @property
    def has_hessians(self) -> bool:
        """Whether scores are logarithms. Otherwise they are targets, and each hessian is 1."""
        return self.kind not in (layout.SQUARED_LOSS, layout.PINBALL_LOSS)

    def marking(self, problem: Problem) -> Marking:
        """What a scorer needs of some rows."""
        values, weights = problem.target.values, problem.weights
        targets, labels = np.empty(0), np.empty(0, np.int32)
        return Marking(
            targets=targets if problem.target.n_classes else values,
            labels=values if problem.target.n_classes else labels,
            weights=targets if weights.values is None else weights.values,
            has_fractions=weights.has_fractions,
            loss=self.kind,
            quantile=self.quantile,
            per_unit=0.5**self.unit_exponent,
        )

    def baseline(self, problem: Problem) -> NDArray[np.float64]:
        """The constant score of least loss, for each output."""
        values, weights = problem.target.values, problem.weights
        if problem.target.n_classes:
            totals = _class_totals(problem)
            logs = np.array([_log(max(t / totals.sum(), _LEAST_SHARE)) for t in totals.tolist()])
            return logs[1:] - logs[0] if self.kind == layout.LOGISTIC_LOSS else logs
        if self.kind == layout.PINBALL_LOSS:
            given = None if weights.values is None else to_host(_whole_weights(weights))
            return np.quantile(
                to_host(values), [self.quantile], method="inverted_cdf", weights=given
            )
        mean = _mean(problem)
        if self.has_hessians and not mean > 0:
            raise ValueError("This loss needs a training row with weight and a target above zero.")
        return np.array([_log(mean) if self.has_hessians else mean])


def _log(value: float) -> float:
    return float(Decimal(value).ln(Context(prec=40)))  # a library's differs between machines


def _spare_bits(weights: Weights) -> int:
    """How many bits each row's number may have, so that their weighted sum fits in a word."""
    return layout.SUM_BITS - 1 - math.ceil(weights.total).bit_length()


def _whole_weights(weights: Weights) -> NDArray[np.int64]:
    scale = 2.0 ** min(_spare_bits(weights), 52 - weights.n_active.bit_length())
    assert weights.values is not None
    return np.ceil(weights.values * (scale if weights.has_fractions else 1)).astype(np.int64)


def _class_totals(problem: Problem) -> NDArray[np.float64]:
    labels, weights = problem.target.values, problem.weights
    given = {} if weights.values is None else {"weights": _whole_weights(weights).astype(float)}
    # These floats hold whole numbers, whose sums are exact in any order.
    return to_host(np.bincount(labels, minlength=problem.target.n_classes, **given))


def _mean(problem: Problem) -> float:
    values, weights = problem.target.values, problem.weights
    given = weights.values
    if given is not None:
        values, given = values[given > 0], given[given > 0]
    low, high = float(values.min()), float(values.max())
    centre = min(max(0.0, low), high)
    exponent = max(math.frexp(max(high - centre, centre - low))[1], layout.LOWEST_EXPONENT)
    bits = _spare_bits(weights)
    words = (values - centre) * math.ldexp(1.0, bits - exponent)
    if given is not None and weights.has_fractions:
        words, given = words * given, None
    words = np.rint(words).astype(np.int64)
    total = int((words if given is None else words * given.astype(np.int64)).sum())
    return min(max(centre + math.ldexp(total / weights.total, exponent - bits), low), high)


class Precision(NamedTuple):
    """The bits of a row's loss, gradient and hessian, before its weight multiplies them."""

    loss: int
    gradient: int
    hessian: int
    lightest: float  # of the positive weights
    heaviest: float

    @classmethod
    def of(cls, loss: Loss, weights: Weights) -> "Precision":
        """Light rows need more bits, since a fraction multiplies before the rounding."""
        lightest = heaviest = 1.0
        if weights.values is not None and not weights.is_uniform:
            with at_home(weights.values):
                lightest = float(np.where(weights.values > 0, weights.values, np.inf).min())
                heaviest = float(weights.values.max())
        spare, extra = _spare_bits(weights), max(1 - math.frexp(lightest)[1], 0)
        hessian = _HESSIAN_BITS + extra if loss.has_hessians or weights.has_fractions else 0
        gradient = _GRADIENT_BITS + extra
        return cls(spare, min(gradient, spare), min(hessian, spare), lightest, heaviest)


class Grader:
    """Grades rows at scales that follow from their largest values, and from nothing else."""

    def __init__(self, scorer: Scorer, loss: Loss, weights: Weights, is_trained: bool) -> None:
        self.scorer, self.precision = scorer, Precision.of(loss, weights)
        self._total, self._n_scales = weights.total, 3 if is_trained else 1
        is_share = loss.kind in (layout.LOGISTIC_LOSS, layout.SOFTMAX_LOSS)
        self._exponents = [4, 0, -2 if is_share else 0]  # each value lies below that power of two
        self._n_free = (
            3 if loss.has_hessians and not is_share else 1 + (loss.kind == layout.SQUARED_LOSS)
        )

    @property
    def slope_exponents(self) -> tuple[int, int]:
        """Of the last grading: the unit of a gradient over a hessian, and that of a hessian."""
        hessian = self._exponents[2] - self.precision.hessian
        return self._exponents[1] - self.precision.gradient - hessian, hessian

    def grade(self) -> float:
        """The mean loss, in the kernels' unit. The last scales are tried first."""
        while True:
            tried, bits = self._exponents.copy(), self.precision[:3]
            scales = [math.ldexp(1.0, bits[i] - tried[i]) for i in range(self._n_scales)]
            found = self.scorer.grade(*scales)
            for i, largest in enumerate(found.view(np.float64)[1:].tolist()[: self._n_scales]):
                if not largest < math.inf:
                    raise ValueError(
                        "The loss is too large for float64. Lower learning_rate, or scale y down."
                    )
                if i < self._n_free:
                    needed = max(math.frexp(largest)[1], layout.LOWEST_EXPONENT)
                    self._exponents[i] = needed + -needed % _EXPONENT_STEP
            if self._exponents == tried:
                return int(found[0]) / scales[0] / self._total
