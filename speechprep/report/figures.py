"""The report's figures in Matplotlib, for a notebook or a paper. They read in black and white."""

import io
import math
from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch

from speechprep.core.errors import SpeechprepError, known
from speechprep.report.contrasts import comparisons
from speechprep.report.findings import MAIN
from speechprep.report.speech import Tables, speech_rows, table_of

INK, GREY, BAND = "#1b4f8a", "#c4c4c4", "#cfdff0"
CHANCE = "chance: values shuffled"
ARROW: dict[str, Any] = {"arrowstyle": "-|>", "connectionstyle": "arc3,rad=0.3", "mutation_scale": 7}
ARROW |= {"color": "black", "linewidth": 0.7, "shrinkA": 5, "shrinkB": 5}


class ShownFigure(Figure):
    def _repr_svg_(self) -> str:
        """A notebook then shows it without pyplot."""
        self.savefig(image := io.StringIO(), format="svg")
        return image.getvalue()


def mission_figure(tables: Tables, mission: str, start: float | None, end: float | None) -> Figure:
    known(mission, tables["summary"]["mission"].tolist(), "mission")
    own = {name: table[table["mission"] == mission] for name, table in tables.items() if "mission" in table}
    speech, curve = speech_rows(own), table_of(own, "coordination")
    if speech.empty:
        raise SpeechprepError(f"{mission} has no speech to draw.")
    heights = [0.5 + 0.4 * speech["speaker"].nunique(), *([1.7] if len(curve) else [])]
    figure = ShownFigure(figsize=(9, sum(heights) + 0.9), layout="constrained")
    panels = figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
    _lanes(panels[0], speech, table_of(own, "links"))
    if len(curve):
        panels[1].fill_between("second", "lower", "upper", data=curve, color=BAND, linewidth=0, label="95 % interval")
        panels[1].plot("second", "mean", data=curve, color=INK, linewidth=1, label="coordination")
        panels[1].plot("second", "shuffled_coordination", "k--", data=curve, linewidth=1, label=CHANCE)
        panels[1].set(ylabel="coordination", ylim=(0, 1))
    last = max([speech.loc[speech["reason"] == "", "end"].max(), *curve.get("second", ())])
    panels[-1].set(xlabel="second of the mission", xlim=(start or 0, end or (last if last > 0 else None)))
    panels[0].set_title(mission, parse_math=False)
    figure.legend(loc="outside lower center", ncols=6, frameon=False, fontsize="small")
    return figure


def study_figure(tables: Tables) -> Figure:
    """Each mission's coordination beside its chance level, and its influence."""
    rows = _pooled(tables, "mean_coordination").sort_values("influence")
    figure = ShownFigure(figsize=(8, 1.5 + 0.2 * len(rows)), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    places = range(len(rows))
    left.hlines(places, rows["shuffled_min"], rows["shuffled_max"], GREY, linewidth=6, label="range of the shuffles")
    left.plot(rows["shuffled_coordination"], places, "k|", label=CHANCE)
    left.plot(rows["mean_coordination"], places, "o", color=INK, markersize=4, label="the mission")
    left.set(xlabel="mean coordination", xlim=(0, 1), ylim=(-0.7, len(rows) - 0.3))
    left.set_yticks(places, rows["mission"], parse_math=False, fontsize="small")
    right.axvline(0, color="black", linestyle="--", linewidth=1)
    right.hlines(places, rows["influence_lower"], rows["influence_upper"], INK, linewidth=1)
    right.plot(rows["influence"], places, "o", color=INK, markersize=4)
    right.set_xlabel("influence, with its 95 % interval")
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize="small")
    return figure


def score_figure(tables: Tables) -> Figure:
    """The score against each measure that the run has."""
    rows = _pooled(tables, "score")
    rows = rows.reindex(columns=list({*rows, "mean_coordination", "shuffled_coordination", "influence"}))
    measures = {
        "utterances": rows["utterances"],
        "links": rows["links"],
        "coordination above chance": rows["mean_coordination"] - rows["shuffled_coordination"],
        "influence": rows["influence"],
    }
    measures = {name: values.astype("float64") for name, values in measures.items() if values.notna().any()}
    figure = ShownFigure(figsize=(0.5 + 2.4 * len(measures), 2.6), layout="constrained")
    panels = figure.subplots(1, max(len(measures), 1), sharey=True, squeeze=False)[0]
    for axes, (name, values) in zip(panels, measures.items(), strict=False):
        axes.plot(values, rows["score"], "o", color=INK, markersize=4)
        axes.set_xlabel(name)
        if name not in ("utterances", "links"):
            axes.axvline(0, color="black", linestyle="--", linewidth=1)
    panels[0].set_ylabel("score")
    return figure


def contrast_figure(tables: Tables, measures: Sequence[str], factor: str | None) -> Figure:
    """Each difference with its interval: a panel for each measure, and in it a row for each pair of levels."""
    if "contrasts" not in tables:
        raise SpeechprepError("this run has no contrasts. Name the columns to compare in study.compare.")
    table = tables["contrasts"]
    table = table[table["factor"] == known(factor, set(table["factor"]), "compared factor")] if factor else table
    if (tested := table.dropna(subset="p")).empty:
        raise SpeechprepError("no contrast has an interval to draw. The column reason of contrasts.csv says why.")
    names = [known(name, set(table["measure"]), "compared measure") for name in measures]
    names = names or list(tested.loc[tested["measure"].isin(MAIN), "measure"].unique())
    pairs = {title: rows.set_index("measure") for title, rows in comparisons({"contrasts": table})}
    columns = min(len(names), 3)
    lines = math.ceil(len(names) / columns)
    size = (0.075 * max(map(len, pairs)) + 2.2 * columns, 0.3 + lines * (0.7 + 0.24 * len(pairs)))
    figure = ShownFigure(figsize=size, layout="constrained")
    panels = figure.subplots(lines, columns, sharey=True, squeeze=False).ravel()
    for axes, name in zip(panels, names, strict=False):
        rows = pd.concat(own.reindex([name]) for own in pairs.values())
        axes.axvline(0, color="black", linestyle="--", linewidth=1)
        axes.hlines(range(len(pairs)), rows["lower"], rows["upper"], INK, linewidth=1.4)
        axes.plot(rows["difference"].where(rows["p"].notna()), range(len(pairs)), "o", color=INK, markersize=4.5)
        axes.set_title(name, parse_math=False, fontsize="medium")
        axes.set_yticks(range(len(pairs)), list(pairs), parse_math=False)
        axes.locator_params(axis="x", nbins=4)
        axes.tick_params(labelsize="small")
    panels[0].set_ylim(len(pairs) - 0.4, -0.6)
    for axes in panels[len(names) :]:
        axes.remove()
    figure.supxlabel("difference, with its 95 % interval", fontsize="medium")
    return figure


def _pooled(tables: Tables, needed: str) -> pd.DataFrame:
    summary = tables["summary"]
    values = pd.to_numeric(table_of(tables, "summary", needed)[needed], "coerce")
    rows = summary.assign(**{needed: values})[summary["pooled"] & values.notna()]
    if rows.empty:
        raise SpeechprepError(f"no mission that may be pooled has a {needed}, so there is nothing to draw.")
    return rows


def _lanes(axes: Axes, speech: pd.DataFrame, links: pd.DataFrame) -> None:
    lanes = {speaker: lane for lane, speaker in enumerate(sorted(set(speech["speaker"])))}
    speech = speech.assign(lane=speech["speaker"].map(lanes))
    kept, dropped = speech[speech["reason"] == ""], speech[speech["reason"] != ""]
    for rows, height, colour, label in ((dropped, 0.22, GREY, "dropped"), (kept, 0.5, INK, "utterance")):
        if len(rows):
            # The edge keeps a short utterance from vanishing between pixels.
            look: dict[str, Any] = {"color": colour, "edgecolor": colour, "linewidth": 0.3, "label": label}
            axes.barh(rows["lane"], rows["end"] - rows["start"], height, rows["start"], **look)
    if "link" in kept:  # A dataset has only the steps on which links fall.
        axes.plot(kept["start"][kept["link"]], kept["lane"][kept["link"]] + 0.35, "k.", markersize=3, label="link")
    middles: dict[Any, tuple[float, int]] = {
        row.utterance_id: ((row.start + row.end) / 2, row.lane) for row in (kept.itertuples() if len(links) else ())
    }
    for link in links.itertuples():
        ends = middles[link.source_id], middles[link.target_id]
        axes.add_patch(FancyArrowPatch(*ends, **ARROW))
    if len(links):
        axes.plot([], [], "k->", linewidth=0.7, markersize=3, label="link")
    axes.set_yticks(list(lanes.values()), list(lanes), parse_math=False)
    axes.set_ylim(len(lanes) - 0.4, -0.6)
