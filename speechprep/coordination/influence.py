"""How much a speaker's voice follows the previous speaker's.

Each utterance is regressed on four things from its past: the partner's last value, whose weight is the influence; the
speaker's own last value; the speaker's recent mean; and the others' recent mean. The means absorb slow drift, the
speaker's own and the team's. Their time constant, or memory, is not known, so the regression is fitted for several
memories and averaged by their marginal likelihood. An utterance's past is whatever both ends and starts before it does.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from numba import njit
from scipy.special import softmax, stdtrit

from speechprep.coordination.series import Series, reliable_series, standardise
from speechprep.core.errors import TooLittleSpeech
from speechprep.core.series import unreliable_features
from speechprep.core.tables import NOTES, Column, Table, make_table, more_columns, outputs

INFLUENCE = Table(
    "influence",
    "How much a speaker's voice follows the previous speaker's: over all, per feature and per pair.",
    Column("feature", "feature", "The feature. Empty for all together"),
    Column("speaker", "speaker", "Who follows. Empty for all speakers"),
    Column("partner", "speaker", "Who is followed. Empty for all speakers"),
    Column("influence", "number", "The weight on the partner's last z-score. 0 means no influence"),
    Column("lower", "number", "The lower end of its 95 % interval"),
    Column("upper", "number", "The upper end of its 95 % interval"),
    Column("se", "number", "Its standard error"),
    Column("drift", "number", "The weight on the others' recent mean"),
    Column("utterances", "integer", "The utterances that the estimate rests on"),
)
INFLUENCE_SUMMARY = more_columns(
    "summary",
    Column(
        "influence", "number", "The weight on the previous speaker's z-scores, over all features. 0 means no influence"
    ),
    Column("influence_lower", "number", "The lower end of the 95 % interval of influence"),
    Column("influence_upper", "number", "The upper end of the 95 % interval of influence"),
)

MEMORIES = np.array([10.0, 15, 25, 40, 70, 120, 240, 600])  # seconds
PRIOR_COUNT = 0.5  # a recent mean starts as this many utterances of 0
MIN_FREEDOM = 3  # degrees of freedom: utterances beyond one for each speaker's intercept
Z_95 = 1.959964
# The regressors, on the last axis of a design matrix. The fit by pair appends a copy of the first for each pair.
PARTNER, OWN, OWN_MEAN, OTHERS_MEAN = range(4)


class Influence(NamedTuple):
    influence: pd.DataFrame
    summary: pd.DataFrame
    notes: pd.DataFrame


class _Regression(NamedTuple):
    weights: np.ndarray  # memory, regressor
    variances: np.ndarray
    probability: np.ndarray  # of each memory

    def estimate(self, regressor: int) -> tuple[float, float]:
        """Return a weight and its standard error, which includes the uncertainty about the memory."""
        weights = self.weights[:, regressor]
        mean = self.probability @ weights
        return mean, np.sqrt(self.probability @ (self.variances[:, regressor] + (weights - mean) ** 2))


@outputs(INFLUENCE, INFLUENCE_SUMMARY)
def mission_influence(
    utterances: pd.DataFrame, mission: pd.DataFrame | None = None, stretches: np.ndarray | None = None
) -> Influence:
    """Estimate one mission's influence: over all, for each feature, and for each speaker after each partner.

    The features that `mission` marks as unreliable are left out. If the series is pieced together, `stretches` numbers
    the piece of each step, and an utterance that follows one of another piece is not counted.
    """
    series = reliable_series(utterances, mission)
    values = series.speaker_zscores()
    design, turns, partners = design_matrix(series, values)
    if stretches is not None:
        adjacent = stretches[turns] == stretches[series.previous_turns()[1][turns]]
        design, turns, partners = design[adjacent], turns[adjacent], partners[adjacent]
    if len(turns) - len(set(series.speakers[turns])) < MIN_FREEDOM:
        raise TooLittleSpeech(
            f"too little speech to measure influence: only {len(turns)} utterances follow both an earlier one of "
            "their speaker and one of another."
        )
    values, speakers = values[turns], series.speakers[turns]
    design, values = centred(design, speakers), centred(values, speakers)

    def row(fit: _Regression, regressor: int, count: int = len(values), **about: str) -> dict[str, object]:
        weight, error = fit.estimate(regressor)
        interval = {"influence": weight, "lower": weight - Z_95 * error, "upper": weight + Z_95 * error, "se": error}
        everything = dict.fromkeys(("feature", "speaker", "partner"), "")
        return {**everything, **about, **interval, "drift": fit.estimate(OTHERS_MEAN)[0], "utterances": count}

    means = len(set(speakers))
    white_design, white_values = whitened(design, values)
    rows = [row(regress(white_design, white_values, means), PARTNER)]
    for column, name in enumerate(series.scores):
        rows.append(row(regress(design[:, :, [column]], values[:, [column]], means), PARTNER, feature=name))

    pairs = sorted(set(zip(speakers.tolist(), partners.tolist(), strict=True)))
    member = np.array([(speakers == speaker) & (partners == partner) for speaker, partner in pairs]).T
    by_pair = centred(white_design[..., [PARTNER]] * member[:, None, None, :], speakers)
    fit = regress(np.concatenate([white_design * (np.arange(4) != PARTNER), by_pair], axis=-1), white_values, means)
    for index, (speaker, partner) in enumerate(pairs):
        rows.append(row(fit, 4 + index, member[:, index].sum(), speaker=speaker, partner=partner))
        if (speakers == speaker).sum() == 1:  # The intercept explains a lone utterance, which leaves only the prior.
            rows[-1] |= dict.fromkeys(("influence", "lower", "upper", "se"), np.nan)

    table = pd.DataFrame(rows)
    overall = table.loc[[0], ["influence", "lower", "upper"]]
    summary = overall.rename(columns={"lower": "influence_lower", "upper": "influence_upper"})
    left_out = " and ".join(name for name in unreliable_features(mission) if f"{name}_z" in utterances)
    note = (
        f"its influence and entrainment leave out {left_out}, which its recording cannot carry. "
        "The coordination model takes all of zscore.features."
    )
    return Influence(table, summary, make_table(NOTES, [note] if left_out else []))


def forecast_last(series: Series) -> np.ndarray:
    """Forecast the last utterance's z-scores from the earlier utterances alone.

    Half a mission fixes the weights so loosely that a forecast from them is worse than none. So this takes their
    posterior mean under a sceptical prior: most weights are small, and persistence and drift are never negative.
    """
    scores, speakers = series.scores.to_numpy("float64"), series.speakers
    values = standardise(scores, speakers, scores[:-1], speakers[:-1])
    design, turns, _ = design_matrix(series, values)
    own = scores[:-1][speakers[:-1] == speakers[-1]]
    earlier = turns[:-1]
    if not len(earlier) or turns[-1] != len(speakers) - 1:  # nothing to learn from, or nothing that it answers
        return own.mean(axis=0)
    known = (centred(array, speakers[earlier]) for array in (design[:-1], values[earlier]))
    gram, products, total = _moments(*whitened(*known))

    weights, log_prior = _sceptical_prior()
    residual = total - 2 * products @ weights.T + np.vecdot(weights @ gram, weights)
    probability = softmax(log_prior - values[earlier].size / 2 * np.log(residual))
    return own.mean(axis=0) + own.std(axis=0) * np.einsum("mr,mfr->f", probability @ weights, design[-1])


@cache
def _sceptical_prior() -> tuple[np.ndarray, np.ndarray]:
    """Return a grid of the four weights, on which both recent means share one, and its heavy-tailed log prior."""
    sizes = np.array([0, 0.03, 0.08, 0.15, 0.25, 0.4, 0.6, 0.9])
    axes = {"partner": (np.union1d(-sizes, sizes), 0.01), "own": (sizes, 0.01), "drift": (sizes, 0.1)}
    partner, own, drift = np.meshgrid(*(values for values, _ in axes.values()))
    masses = np.meshgrid(*(np.gradient(values) / (typical + abs(values)) ** 2 for values, typical in axes.values()))
    return np.stack([partner, own, drift, drift], axis=-1).reshape(-1, 4), np.log(masses).sum(axis=0).ravel()


def design_matrix(series: Series, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the design matrix, the indices of the utterances that it covers, and the speaker whom each follows.

    Its axes are the utterance, the memory, the feature and the regressor.
    """
    own, other = series.previous_turns()
    turns = np.flatnonzero((own >= 0) & (other >= 0))
    # A memory fades half by the clock and half by the turn, as drift grows with time and each turn renews the evidence.
    gaps = np.diff(series.steps)
    fading = np.exp(-np.append(0, gaps + gaps.mean())[:, None] / (2 * MEMORIES))
    speakers = np.unique(series.speakers, return_inverse=True)[1]
    means = _recent_means(speakers, series.starts.copy(), np.ascontiguousarray(values), fading)
    latest = np.broadcast_to(np.stack([values[other], values[own]], axis=-1)[:, None], means.shape)
    return np.concatenate([latest, means], axis=-1)[turns], turns, series.speakers[other[turns]]


@njit(cache=True, error_model="numpy")
def _recent_means(speakers: np.ndarray, starts: np.ndarray, values: np.ndarray, fading: np.ndarray) -> np.ndarray:
    """Return the exponentially weighted mean of each utterance's past, split into the speaker's and the others'."""
    means = np.empty((len(values), fading.shape[1], values.shape[1], 2))
    latest_start = starts.copy()
    for turn in range(1, len(starts)):
        latest_start[turn] = max(latest_start[turn - 1], starts[turn])
    for memory, feature in np.ndindex(means.shape[1:3]):
        sums, count = np.zeros(speakers.max() + 1), 0.0
        for turn, speaker in enumerate(speakers):
            sums *= fading[turn, memory]
            count *= fading[turn, memory]
            own, others, past = sums[speaker], sums.sum() - sums[speaker], count
            # What was said during the turn may follow it, and would pull the partner's weight down. So take it out.
            earlier, weight = turn - 1, fading[turn, memory]
            while earlier >= 0 and latest_start[earlier] >= starts[turn]:
                if starts[earlier] >= starts[turn]:
                    past -= weight
                    if speakers[earlier] == speaker:
                        own -= weight * values[earlier, feature]
                    else:
                        others -= weight * values[earlier, feature]
                earlier, weight = earlier - 1, weight * fading[earlier, memory]
            means[turn, memory, feature, 0] = own / (past + PRIOR_COUNT)
            means[turn, memory, feature, 1] = others / (past + PRIOR_COUNT)
            sums[speaker] += values[turn, feature]
            count += 1
    return means


def centred(array: np.ndarray, speakers: np.ndarray) -> np.ndarray:
    """Subtract each speaker's mean. This acts as an intercept, so z-scoring cannot bias the partner's weight."""
    result = array.copy()
    for speaker in np.unique(speakers):
        result[speakers == speaker] -= array[speakers == speaker].mean(axis=0)
    return result


def whitened(design: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Decorrelate the features in both arrays, so that two features that say the same do not count twice."""
    variances, axes = np.linalg.eigh(values.T @ values / len(values))
    real = variances > 1e-8
    mixing = axes[:, real] / np.sqrt(variances[real])
    return mixing.T @ design, values @ mixing


def _moments(design: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Return X'X and X'y for each memory, and y'y, each summed over the features."""
    regressors = design.transpose(1, 0, 2, 3).reshape(design.shape[1], values.size, -1)
    return regressors.mT @ regressors, values.ravel() @ regressors, (values**2).sum()


def regress(design: np.ndarray, values: np.ndarray, speakers: int) -> _Regression:
    """Fit a Bayesian linear regression for each memory. All features share weights with a standard normal prior."""
    gram, products, total = _moments(design, values)
    covariance = np.linalg.inv(gram + np.eye(design.shape[-1]))
    weights = np.matvec(covariance, products)
    residual = total - np.vecdot(weights, products)
    freedom = values.size - speakers * values.shape[1]
    evidence = (np.linalg.slogdet(covariance)[1] - freedom * np.log(residual)) / 2
    variances = covariance.diagonal(axis1=1, axis2=2) * (residual / (freedom - 2))[:, None]
    return _Regression(weights, variances, softmax(evidence))


# Drift of an unforeseen shape leaves a small bias that no number of missions averages away. In simulations it is about
# this share of the weight on the others' recent mean, so the interval carries that much as a further standard error.
DRIFT_ALLOWANCE = 0.025


def pool_influence(missions: pd.DataFrame) -> dict[str, float]:
    """Return the mean influence, weighted by utterances, and its 95 % interval, which is NaN for a single team.

    `missions` has one row of `influence.csv` for each mission, and a column `team`.
    """
    share = missions["utterances"] / missions["utterances"].sum()
    mean, drift = share @ missions["influence"], share @ missions["drift"]
    teams = (
        pd.DataFrame({"share": share, "pull": share * (missions["influence"] - mean)}).groupby(missions["team"]).sum()
    )
    error = np.nan
    if len(teams) > 1:
        # Dividing by the other teams' share makes the cluster-robust variance unbiased for few or unequal teams.
        error = np.sqrt((teams["pull"] ** 2 / (1 - teams["share"])).sum() + (DRIFT_ALLOWANCE * drift) ** 2)
    reach = stdtrit(len(teams) - 1, 0.975) * error
    return {
        "influence": mean,
        "lower": mean - reach,
        "upper": mean + reach,
        "se": error,
        "drift": drift,
        "missions": len(missions),
        "teams": len(teams),
    }
