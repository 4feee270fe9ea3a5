"""A run's results, whether it has just finished or is read back from its folder."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from speechprep.core.errors import SpeechprepError, known

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

ABOUT = ("missions", "failures", "names", "dictionary", "methods", "provenance")


class Origin(Protocol):
    """A plan or a folder. It also has each attribute in `ABOUT`."""

    def table(self, name: str) -> "pd.DataFrame": ...


class Results:
    """The tables of a run, with its figures.

    Each table is a DataFrame over all missions, and an attribute, such as `results.utterances`. It is read when it
    is first asked for.

    Attributes:
        names (list[str]): The tables that the run wrote.
        missions (list[str]): The missions' names.
        failures (dict[str, str]): What went wrong in each mission that failed.
        dictionary (pandas.DataFrame): The type and meaning of each column.
        methods (str): A methods paragraph for a paper.
        provenance (dict): The settings, the versions and the hash of each input.

    Examples:
        >>> import speechprep
        >>> results = speechprep.label("sample_audio/transcript.csv", "labelled")
        >>> results.missions, results.failures
        (['transcript'], {})
        >>> len(results.utterances)
        40
    """

    def __init__(self, origin: Origin) -> None:
        self._origin = origin

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        setattr(self, name, value := getattr(self._origin, name) if name in ABOUT else self._origin.table(name))
        return value

    def __getstate__(self) -> dict[str, Any]:
        """A pickle or a copy holds the tables themselves, and so needs neither the plan nor the folder."""
        return {name: getattr(self, name) for name in (*ABOUT, *self.names)}

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *ABOUT, *self.names})

    def __repr__(self) -> str:
        return f"Results with the tables {', '.join(self.names)}"

    def plot_mission(self, mission: str, start: float | None = None, end: float | None = None) -> "Figure":
        """Draw a mission's timeline and its coordination, whole or between two seconds."""
        from speechprep.report.figures import mission_figure

        return mission_figure(self._drawn(), mission, start, end)

    def plot_study(self) -> "Figure":
        """Draw each pooled mission's coordination beside its chance level, and its influence."""
        from speechprep.report.figures import study_figure

        return study_figure(self._drawn())

    def plot_scores(self) -> "Figure":
        """Draw the pooled missions' scores against speech, links, coordination above chance and influence."""
        from speechprep.report.figures import score_figure

        return score_figure(self._drawn())

    def plot_contrasts(self, measures: str | Sequence[str] = (), *, factor: str | None = None) -> "Figure":
        """Draw the differences that `study.compare` asked for, each with its 95 % interval.

        Args:
            measures: The measures, each of which gets a panel. By default, influence and five main team measures.
            factor: Draw only the contrasts of this column.

        Examples:
            >>> import pandas as pd, speechprep
            >>> words = pd.read_csv("sample_audio/transcript.csv")
            >>> words = pd.concat(words[words.index % 4 != n].assign(mission=f"m{n}") for n in range(4))
            >>> pd.DataFrame({"phase": ["early", "late"], "start": [0, 60], "end": None}).to_csv("phases.csv")
            >>> results = speechprep.label(words, settings={"study.phases": "phases.csv", "study.compare": ["phase"]})
            >>> results.plot_contrasts("speech_share").savefig("contrasts.pdf")
        """
        from speechprep.report.figures import contrast_figure

        return contrast_figure(self._drawn(), [measures] if isinstance(measures, str) else measures, factor)

    def to_arviz(self, mission: str) -> Any:
        """Return a mission's draws as `arviz.InferenceData`. They are not stored, so the seeded fit is repeated."""
        from speechprep.config import FitSettings
        from speechprep.coordination.evidence import Evidence, turn_taking
        from speechprep.coordination.posterior import sample_posterior
        from speechprep.core.series import link_steps

        seconds = self.coordination["mission"].value_counts().to_dict() if "coordination" in self.names else {}
        known(mission, seconds, "fitted mission")
        settings, rows = self.provenance["settings"], self.series[self.series["mission"] == mission]
        scores = {name: rows[f"{name}_z"].to_numpy() for name in settings["zscore"]["features"]}
        steps = rows["step"].to_numpy("int64")
        speech = turn_taking(steps, rows["speaker"].to_numpy(str), rows[[]].assign(**scores))
        # The folder of `fit` has no table of links, and its series shows only those that fall on an utterance.
        links = getattr(self, "links", None)
        linked = steps[rows["link"]] if links is None else link_steps(links[links["mission"] == mission])
        if links is None and len(linked) != self.summary.set_index("mission").at[mission, "links"]:
            raise SpeechprepError(f"the folder lacks some links of {mission}. Call to_arviz on the result of fit.")
        evidence = Evidence(seconds[mission], [speech], linked)
        return sample_posterior(evidence, FitSettings(**settings["fit"])).to_arviz()

    def _drawn(self) -> "dict[str, pd.DataFrame]":
        from speechprep.report.speech import DRAWN

        return {name: getattr(self, name) for name in self.names if name in DRAWN}
