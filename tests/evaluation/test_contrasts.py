"""The test between two levels, against R and against simulated studies whose truth is known."""

import io
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from contrasts import DESIGNS, TRUTH, simulated_studies

from speechprep.evaluation.contrasts import compare_levels


def contrasts(rows):
    return compare_levels(rows, "condition", ["A", "B"])


def of_values(*rows):
    table = pd.DataFrame(rows, columns=["team", "mission", "level", "value"])
    return contrasts(table).iloc[0]


@pytest.mark.parametrize(
    ("design", "named"),
    [("between", "between teams"), ("within", "within teams"), ("partly within", "partly within teams")],
)
def test_the_interval_covers_the_truth_in_95_of_100_studies(design, named):
    found = contrasts(simulated_studies(np.random.default_rng(0), *DESIGNS[design], studies=1000))
    assert len(found) == 1000
    assert set(found["design"]) == {named}
    assert 0.92 <= ((found["lower"] < TRUTH) & (found["upper"] > TRUTH)).mean() <= 0.98
    assert found["difference"].mean() == pytest.approx(TRUTH, abs=0.1)


@pytest.mark.parametrize("design", ["between", "within"])
def test_r_gives_the_same(design):
    if not shutil.which("Rscript"):
        pytest.skip("R is not installed")
    rows = simulated_studies(np.random.default_rng(1), *DESIGNS[design], studies=6)
    script = f"""
        rows <- read.csv(file("stdin"))
        tests <- t(sapply(rows[-(1:3)], function(value) {{
            means <- tapply(value, rows[c("team", "level")], mean)
            test <- t.test(means[, "B"], means[, "A"], paired = {str(design == "within").upper()})
            c(colMeans(means, na.rm = TRUE), test$conf.int, test$statistic, test$parameter, test$p.value)
        }}))
        write.csv(cbind(tests, p.adjust(tests[, 7], "holm")), row.names = FALSE)
    """
    done = subprocess.run(["Rscript", "-e", script], input=rows.to_csv(index=False), capture_output=True, text=True)
    ours = contrasts(rows)[["reference_mean", "level_mean", "lower", "upper", "t", "df", "p", "p_holm"]]
    np.testing.assert_allclose(ours, pd.read_csv(io.StringIO(done.stdout)), rtol=1e-9)


def test_a_team_that_lacks_a_level_does_not_bring_in_the_differences_between_teams():
    paired = [(n, f"{n}{level}", level, 100 * n + (1 + n / 10) * (level == "B")) for n in range(3) for level in "AB"]
    row = of_values(*paired, (3, "3A", "A", 900))
    assert row[["difference", "design", "level_teams", "reference_teams"]].tolist() == [
        pytest.approx(1.1),
        "within teams",
        3,
        3,
    ]


def test_phases_are_paired_within_a_mission():
    paired = [(n, f"{n}a", level, 10 + (1 + n) * (level == "B")) for n in range(3) for level in "AB"]
    assert of_values(*paired, (0, "0b", "A", 500), (0, "0b", "B", np.nan))["difference"] == pytest.approx(2)


def test_many_missions_of_one_team_are_no_test():
    row = of_values(*[(0, n, "A", n) for n in range(9)], *[(n, 10 + n, "B", n) for n in range(1, 5)])
    assert row[["difference", "lower", "upper", "p"]].isna().all()
    assert (row["level_teams"], row["reference_teams"]) == (4, 1)
    assert "two teams" in row["reason"]


def test_a_measure_that_never_varies_has_no_p_value():
    row = of_values(*[(n, n, "AB"[n % 2], 0.1 + 0.2 if n < 2 else 0.3) for n in range(6)])
    assert np.isnan(row["p"])
    assert row["reason"] == "the teams do not vary"
