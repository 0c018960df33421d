"""No interruption, and no other thread's prediction, finds a model half fitted.

A fit never changes an estimator's attributes. It gives the estimator a new dict of them.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast


def as_it_stands[Estimator](estimator: Estimator) -> Estimator:
    """The same estimator, to be read alone. It keeps this model through any later fit."""
    view = object.__new__(type(estimator))
    view.__dict__ = estimator.__dict__
    return view


def all_or_nothing[Method: Callable[..., Any]](fit: Method) -> Method:
    """Fit a copy, and then take all its attributes in one step."""

    @wraps(fit)
    def fit_aside(self: Any, *given: Any, **named: Any) -> Any:
        draft = as_it_stands(self)
        draft.__dict__ = dict(draft.__dict__)
        fit(draft, *given, **named)
        self.__dict__ = draft.__dict__
        return self

    return cast("Method", fit_aside)
