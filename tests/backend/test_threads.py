import joblib
import pytest

import visctx
from visctx.backend.threads import core_count


@pytest.mark.parametrize("jobs", [1, 3, -1, -2, -1000])
def test_jobs_mean_what_they_mean_in_joblib(jobs):
    assert core_count(jobs) == joblib.effective_n_jobs(jobs)


def test_minus_two_leaves_one_core_free(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)

    assert [core_count(jobs) for jobs in (None, -1, -2, -8, -9)] == [8, 8, 7, 1, 1]
    with pytest.raises(visctx.InputError, match="jobs is 0"):
        core_count(0)


def test_commands_take_negative_jobs_but_not_zero(cli, tmp_path):
    size = ("--classes", 2, "--items", 2, "--backgrounds", 4, "--views", 1)
    cli("dataset", "render", tmp_path / "toys", *size)
    extract = ("extract", tmp_path / "toys", "--features", "colour32", "--jobs")

    assert cli(*extract, -2).status == 0
    assert "-2 for all but one" in cli(*extract, 0).err
