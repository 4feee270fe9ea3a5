"""Recovery of known coordination, as in the paper's Figure 2, at the times of a real mission."""

import io
import zlib

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from speechprep.config import Settings
from speechprep.coordination.posterior import mission_evidence, sample_posterior
from speechprep.coordination.simulate import simulate

LEVELS = (0.2, 0.5, 0.8)
DISCRETE_LEVELS = (0.0, 1.0)
# Where the settings infer a noise level, the simulation needs a value. These are about those of z-scored speech.
TYPICAL_NOISE = {"state_noise": 1.0, "observation_noise": 0.1}


def recover_levels(
    utterances: pd.DataFrame, links: pd.DataFrame, mission: pd.DataFrame, settings: Settings
) -> pd.DataFrame:
    """Simulate values at each of some true levels, and return the curves fitted to them without z-scoring."""
    fit, template = settings.fit, mission_evidence(utterances, links, mission)
    known = fit.model_copy(update={name: sd for name, sd in TYPICAL_NOISE.items() if getattr(fit, name) == "infer"})
    # Missions with the same times must not get the same simulated values.
    rng = np.random.default_rng([fit.seed, zlib.crc32(template.groups[0].values.tobytes())])
    levels = (0.0,) if fit.model == "none" else DISCRETE_LEVELS if fit.discrete else LEVELS
    curves = {level: sample_posterior(simulate(template, known, rng, level).evidence, fit).curve() for level in levels}
    return pd.concat(curves, names=["level"]).reset_index("level")


def recovery_table(curves: pd.DataFrame) -> pd.DataFrame:
    """Average the curves of `recover_levels` over the column `mission`, with their intervals' coverage."""
    covered = curves["level"].between(curves["lower"], curves["upper"])
    missions = curves.assign(coverage=covered).groupby(["level", "mission"]).mean()
    return (
        missions.groupby("level")
        .agg(
            mean_coordination=("mean", "mean"),
            se=("mean", "sem"),
            shuffled_coordination=("shuffled_coordination", "mean"),
            coverage=("coverage", "mean"),
            missions=("mean", "size"),
        )
        .reset_index()
    )


def recovery_plot(curves: pd.DataFrame) -> bytes:
    """Return a PNG of the first mission's fitted curve at each true level, with that level and the chance level."""
    first = curves[curves["mission"] == curves["mission"].iloc[0]]
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    panels = figure.subplots(1, first["level"].nunique(), sharey=True, squeeze=False)[0]
    for axes, (level, curve) in zip(panels, first.groupby("level"), strict=True):
        axes.fill_between("second", "lower", "upper", data=curve, alpha=0.25, linewidth=0, label="95 % interval")
        axes.plot("second", "mean", data=curve, label="fitted")
        axes.plot("second", "level", "k--", data=curve, label="true")
        axes.plot("second", "shuffled_coordination", ":", color="C3", data=curve, label="values shuffled")
        axes.set(title=f"Simulated at {level:g}", xlabel="second", ylim=(-0.02, 1.02))
    panels[0].set_ylabel("coordination")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=120)
    return image.getvalue()
