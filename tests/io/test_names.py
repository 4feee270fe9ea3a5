import subprocess
import sys
from pathlib import Path

import pytest

from speechprep.io.names import asist_fields


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "HSRData_ClientAudio_Trial-T000719_Team-TM000260_Member-E000888_CondBtwn-ASI-UAZ-TA1_Vers-12b.wav",
            ["HSRData_ClientAudio", "T000719", "TM000260", "E000888", "ASI-UAZ-TA1", "12", "b"],
        ),
        ("trial-5d3c-0f6e_Team-4_Member-Player_1.TextGrid", ["", "5d3c-0f6e", "4", "Player_1", "", "", ""]),
        ("retrial-1.csv", ["retrial-1", "", "", "", "", "", ""]),
    ],
)
def test_an_asist_name_is_split_at_its_keys(name, expected):
    fields = asist_fields(Path(name))
    keys = ("prefix", "trial", "team", "member", "condbtwn", "version", "after_version")
    assert [fields[key] for key in keys] == expected


@pytest.mark.parametrize("form", ["ClientAudio{}_Trial-T1_Member-E1_Vers-1", "Trial-T1_Member-E1{}_Vers-1"])
@pytest.mark.parametrize("mark", ["-Part2", "-Part 2", "-part-02", "_Part-2"])
def test_a_part_is_found_wherever_it_is_marked(form, mark):
    fields = asist_fields(Path(f"{form.format(mark)}.wav"))
    assert [fields[key] for key in ("part", "trial", "member", "version")] == ["2", "T1", "E1", "1"]


def test_finding_a_study_does_not_load_pandas():
    code = "import sys, speechprep.io.layouts.discovery; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
