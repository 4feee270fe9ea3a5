import shutil

import pandas as pd
import pytest
import soundfile as sf

import speechprep
from tests.report.names import FIRST, MARKUP, SECOND, SPEAKERS, START
from tests.signals import RATE, write


class Lab:
    """Two missions cut from the sample and one that fails. Whatever people can type holds a name or markup."""

    def __init__(self, root):
        self.root, self.out = root, root / "out"

    def run(self, settings=(), **options):
        chosen = {
            "transcribe.model": "tiny",
            "transcribe.vocabulary": ["Quintero", "rubble"],
            "labels.rules": [self.root / "quintero-rules.yaml"],
        }
        return speechprep.run(self.root / "quintero-study.csv", self.out, settings=chosen | dict(settings), **options)


@pytest.fixture(scope="session")
def lab(tmp_path_factory, sample):
    lab, rows = Lab(tmp_path_factory.mktemp("lab")), []
    for (track, speaker), age in zip(SPEAKERS.items(), ("021", "34", "=1+1"), strict=True):
        samples = sf.read(sample / f"{track}.wav")[0]
        for mission, part, facts in (
            (
                FIRST,
                samples[: 52 * RATE],
                {"mission_start": START, "score": 300, "team": "Okafor's", "mission_order": 1},
            ),
            (SECOND, samples[71 * RATE :], {"score": 700, "team": "Zielinski's", "mission_order": 2}),
            ("unreadable", samples[:0], {"score": 950}),
        ):
            path = write(lab.root / "headsets" / f"{track}-{len(rows)}.wav", part)
            about = {"role": speaker, "condition": "led by Quintero", "age": age, "pitch": f"{speaker} is hoarse"}
            about |= {"link": "to Okafor's notes", "pitch_z": "low"} if mission == FIRST else {}
            rows.append({"mission": mission, "speaker": speaker, "path": path.relative_to(lab.root), **facts, **about})
    path.write_text("no audio")
    rows.append({"mission": "Okafor alone", "speaker": "Okafor", "path": rows[0]["path"], "exclude": "Okafor coughs"})
    pd.DataFrame(rows).to_csv(lab.root / "quintero-study.csv", index=False)
    (lab.root / "quintero-rules.yaml").write_text("labels:\n  AsksOkafor:\n    phrases: [rubble]\n")
    edited = lab.run().utterances.query("mission == @FIRST")["utterance_id"].iloc[1]
    pd.DataFrame({"utterance_id": [edited], "text": [MARKUP]}).to_csv(lab.out / f"corrections/{FIRST}.csv", index=False)
    lab.results = lab.run()
    assert list(lab.results.failures) == ["unreadable"]
    return lab


@pytest.fixture
def own_lab(lab, tmp_path):
    """A copy, to change."""
    return Lab(shutil.copytree(lab.root, tmp_path / "lab"))


@pytest.fixture(scope="session")
def fitted(lab, tmp_path_factory):
    """`fit` on the lab's dataset, with a feature of its own, a late window and a mission that is not pooled."""
    folder, dataset = tmp_path_factory.mktemp("fitted"), lab.results.dataset
    third = dataset[:1].assign(experiment_id="Okafor again", exclude="Quintero left", final_team_score=9999)
    dataset = pd.concat([dataset, third]).assign(okafor_pulse=lambda rows: rows["jitter"], first_second=100)
    dataset.to_csv(folder / "dataset.csv", index=False)
    settings = {"zscore.features": ["pitch", "okafor_pulse"]}
    return folder / "out", speechprep.fit(folder / "dataset.csv", folder / "out", settings=settings, workers=1)


@pytest.fixture(scope="session")
def labelled(sample, tmp_path_factory):
    out = tmp_path_factory.mktemp("labelled")
    return out, speechprep.label(sample.parent / "transcript.csv", out)
