"""What a fit without a lag of the muscles says of one: whether the data show it, and how long it could yet be."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armid.arrays import Array
from armid.estimation.selection.alternatives import LAGGING_DAMPING
from armid.estimation.selection.linearisation import Linearisation

_LAGS = np.linspace(0, LAGGING_DAMPING.LAGS[-1], 201)  # s
# The prior standard deviation of those columns' coefficients. It is so wide that their posterior is the likelihood.
_VAGUE = 30.0


@dataclass(frozen=True, eq=False)
class LagLikelihood:
    """The fit as a function of the lag τ, with the limb's parameters and some other coefficients free.

    Attributes:
        lags: (lags,) in s, from 0.
        chi2: (lags,). How much better than with no lag the data are fitted, as twice the log of the likelihood ratio.
        shifts: (lags, parameters). How far the estimates would move.
    """

    lags: Array
    chi2: Array
    shifts: Array

    @property
    def best(self) -> int:
        return int(self.chi2.argmax())

    @property
    def p(self) -> float:
        """The chance that rigid tendons would show as much of a lag. The test is one-sided, since no lag is negative."""
        from scipy.special import ndtr

        return float(ndtr(-np.sqrt(self.chi2[self.best])))

    def upper_limit(self, prior_sd: float, probability: float) -> int:
        """Return the index of the lag that the true one is below with this probability, under a half-normal prior in s."""
        log_posterior = (self.chi2 - (self.lags / prior_sd) ** 2) / 2
        cumulative = np.cumsum(np.exp(log_posterior - log_posterior.max()))
        return int(np.searchsorted(cumulative, probability * cumulative[-1]))


def lag_likelihood(
    linearisation: Linearisation, free: Sequence[int], prior_sd: Array | None = None
) -> LagLikelihood | None:
    """Return the likelihood of the lag, or None if the regression has no columns for one.

    The lag's columns' coefficients have the estimate m and the covariance C. A lag τ means the coefficients β(τ), so that

        χ²(τ) = mᵀ C⁻¹ m − (β − m)ᵀ C⁻¹ (β − m).

    The other coefficients follow β by their regression on it, and all of them move the estimates by the Jacobian.

    Args:
        linearisation: The regression of a fit without a lag.
        free: The other coefficients that are estimated too.
        prior_sd: (coefficients,). Their prior standard deviations, if not 1.
    """
    from scipy.special import ndtri, stdtrit

    of_lag = list(linearisation.labels_of(LAGGING_DAMPING))
    if not of_lag:
        return None
    regression = linearisation.regression
    prior_sd = np.ones(regression.count) if prior_sd is None else prior_sd.copy()
    prior_sd[of_lag] = _VAGUE
    columns = sorted({*free, *of_lag})
    posterior = regression.solve(columns, prior_sd)

    estimate = posterior.padded(regression.count)[of_lag]
    precision = np.linalg.inv(posterior.covariance_of(of_lag, of_lag))
    coefficients = LAGGING_DAMPING.coefficients(_LAGS)
    weighted = coefficients @ precision
    chi2 = (weighted * (2 * estimate - coefficients)).sum(axis=1)
    few_clusters = ndtri(0.995) / stdtrit(posterior.least_dof(of_lag[1:2]), 0.995)  # as in Student's t

    all_coefficients = weighted @ posterior.covariance_of(of_lag, columns)
    shifts = all_coefficients @ linearisation.jacobian[:, columns].T
    return LagLikelihood(_LAGS, few_clusters**2 * chi2, shifts)
