import numpy as np
import pandas as pd

import speechprep


def test_a_labs_own_labels_are_learnt_and_used(tmp_path):
    rng = np.random.default_rng(0)
    verbs, places = rng.choice(["scooting", "looking"], 200), rng.choice(["hall", "lab", "yard"], 200)
    talk = pd.DataFrame({"speaker": ["a", "b"] * 100, "start": range(200), "end": range(1, 201)})
    talk["text"] = [f"we are {verb} over to the {place} now" for verb, place in zip(verbs, places, strict=True)]
    talk.assign(labels=np.where(verbs == "scooting", "move", "")).to_csv(path := tmp_path / "talk.csv", index=False)

    def moves(**settings):
        labels = speechprep.label(path, tmp_path / "out", settings=settings).utterances["labels"]
        return ["Move" in cell for cell in labels]

    assert not any(moves())
    scores = speechprep.train(path, tmp_path / "model")
    assert scores[["task", "f1", "f1_before"]].to_numpy().tolist() == [["Move", 1, 0]]
    assert moves(labels={"weights": tmp_path / "model/events.json"}) == list(verbs == "scooting")


def test_no_weights_are_written_or_recommended_when_nothing_is_learnt(tmp_path, capsys):
    (path := tmp_path / "talk.csv").write_text("speaker,start,end,text,labels\na,0,1,go left,Move\nb,1,2,hello,\n")
    speechprep.train(path, tmp_path / "model")
    assert not (tmp_path / "model/events.json").exists()
    assert "labels.weights" not in "".join(capsys.readouterr())
