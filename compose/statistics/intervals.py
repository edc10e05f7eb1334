"""From a bootstrap's variance to an interval that holds with few or uneven groups.

The percentiles of the resamples would be too narrow: a few large groups pull the score towards themselves,
which hides their own spread, and a sample with no error in it has no spread at all.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from compose.statistics.bootstrap import Groups, Tally

Bounds = tuple[float, float]


@dataclass(frozen=True)
class Estimate:
    """A number and its interval. The bounds are None where the data give none, as with a single group."""

    value: float
    low: float | None = None
    high: float | None = None

    def above(self, threshold: float) -> bool:
        """Whether the whole interval lies above `threshold`."""
        return self.low is not None and self.low > threshold

    def below(self, threshold: float) -> bool:
        """Whether the whole interval lies below `threshold`."""
        return self.high is not None and self.high < threshold

    def scaled(self, by: float) -> "Estimate":
        """Return the same estimate with its value and both bounds multiplied by `by`."""
        if self.low is None or self.high is None:
            return Estimate(self.value * by)
        return Estimate(self.value * by, *sorted([self.low * by, self.high * by]))

    def shifted(self, by: float) -> "Estimate":
        """Return the same estimate with `by` added to its value and to both bounds."""
        if self.low is None or self.high is None:
            return Estimate(self.value + by)
        return Estimate(self.value + by, self.low + by, self.high + by)


def interval(
    tallies: Sequence[Tally], weights: NDArray, groups: Groups, level: float, bounds: Bounds | None
) -> Estimate:
    """Estimate the weighted sum of scores of the same items. `bounds` are the least and most that it can be."""
    value = float(weights @ [tally.value for tally in tallies])
    if groups.count < 2:
        return Estimate(value)
    shares, residuals = tallies[0].shares, weights @ [tally.residuals for tally in tallies]
    spreads = [_bootstrap_spread(tallies, weights, groups), _pooled_spread(shares, residuals, groups)]
    variance, quantile = max(
        ((variance, float(stdtrit(freedom, (1 + level) / 2))) for variance, freedom in spreads),
        key=lambda spread: spread[1] * sqrt(spread[0]),
    )
    if bounds is None:
        return Estimate(value, value - quantile * sqrt(variance), value + quantile * sqrt(variance))
    width = bounds[1] - bounds[0]
    size = _effective_size(variance, shares, residuals, groups.count)
    # Wilson's interval. For a paired difference with no disagreement, it is Tango's.
    pull = quantile**2 / size
    centre = (value + pull * (bounds[0] + width / 2)) / (1 + pull)
    half = sqrt(quantile**2 * variance + (pull * width / 2) ** 2) / (1 + pull)
    return Estimate(value, min(value, max(bounds[0], centre - half)), max(value, min(bounds[1], centre + half)))


def small_sample_correction(shares: NDArray) -> tuple[float, float]:
    """Return the factor that makes the variance unbiased, and its degrees of freedom, from the groups' shares.

    Both are derived for the worst case, in which a group's items succeed or fail together (Satterthwaite's
    approximation, as in Bell and McCaffrey, 2002). G equal groups give G / (G - 1) and G - 1.
    """
    # With group means x of unit variance, the variance estimate is |Ax|^2, where A = diag(shares)(I - 1 shares').
    # The traces of AA' and of its square need only sums of powers.
    s2, s3, s4, s5 = (float(np.sum(shares**power)) for power in range(2, 6))
    trace = s2 - 2 * s3 + s2**2
    trace_of_square = s4 - 4 * s5 + 4 * s2 * s4 + 2 * s3**2 - 4 * s2**2 * s3 + s2**4
    if trace_of_square < 1e-12 * s4:  # one group is all but everything, and the sums cancel
        return s2 / max(trace, 1e-12), 1.0
    return s2 / trace, max(1.0, trace**2 / trace_of_square)


def _bootstrap_spread(tallies: Sequence[Tally], weights: NDArray, groups: Groups) -> tuple[float, float]:
    """The variance of the resampled scores, and its degrees of freedom."""
    inflation, freedom = small_sample_correction(groups.sums(tallies[0].shares)[:, 0])
    return inflation * float(np.var(weights @ [tally.resampled() for tally in tallies])), freedom


def _pooled_spread(shares: NDArray, residuals: NDArray, groups: Groups) -> tuple[float, float]:
    """The variance and its degrees of freedom, if items were equally alike in each group (Kish's design effect).

    The bootstrap hears little but the largest groups. Where those happen to agree, the others must still count.
    """
    terms = shares * residuals
    products = (groups.sums(terms) ** 2 - groups.sums(terms**2))[:, 0]
    pairs = (groups.sums(shares) ** 2 - groups.sums(shares**2))[:, 0]
    others = np.bincount(groups.bundle) - 1
    several = others > 0
    if groups.count == len(shares):
        return 0.0, 1.0
    covariance = np.average(products[several] / pairs[several], weights=others[several])
    freedom = 1 / np.sum(groups.sums(shares) ** 2) - 1
    return max(0.0, float(terms @ terms + covariance * pairs.sum())), max(1.0, float(freedom))


def _effective_size(variance: float, shares: NDArray, residuals: NDArray, groups: int) -> float:
    """How many independent items the sample is worth: their number over the design effect.

    Few errors say little about how errors cluster, so one imagined error that fills its group joins them.
    With no error at all, the sample is then worth its number of groups.
    """
    items = 1 / float(shares @ shares)
    if_independent = float(np.sum((shares * residuals) ** 2))
    design_effect = (variance + 1 / (items * min(groups, items))) / (if_independent + 1 / items**2)
    return items / max(design_effect, 1.0)
