"""Figures, as PNG."""

import io

import pandas as pd
from matplotlib.figure import Figure


def recovery_plot(curves: pd.DataFrame) -> bytes:
    """One mission's fitted curve at each true level, beside that level and the chance level."""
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
