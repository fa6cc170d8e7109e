"""`zarrtrail init --slurm`."""

import os
import subprocess

import pytest

from stores import PROJECT, cli, files


def test_the_profile_is_copied_once(tmp_path):
    assert "slurm/config.yaml" in cli("init", "--slurm", cwd=tmp_path).stdout
    shipped = PROJECT / "workflow/profiles/slurm/config.yaml"
    assert (tmp_path / "slurm/config.yaml").read_bytes() == shipped.read_bytes()
    before = files(tmp_path)
    assert "left as it is" in cli("init", "--slurm", cwd=tmp_path).stderr
    assert files(tmp_path) == before


@pytest.mark.parametrize("name", ["config.yaml", "config.v8+.yaml", "profile.yaml"])
def test_a_profile_in_the_folder_is_left_alone(tmp_path, name):
    (tmp_path / "slurm").mkdir()
    (tmp_path / "slurm" / name).write_text("jobs: 3\n")
    before = files(tmp_path)
    assert name in cli("init", "--slurm", cwd=tmp_path).stderr
    assert files(tmp_path) == before


def test_hiding_a_sites_profile_is_announced(tmp_path):
    site = tmp_path / "settings/snakemake/slurm/config.yaml"
    site.parent.mkdir(parents=True)
    site.write_text("jobs: 3\n")
    done = cli(
        "init", "--slurm", cwd=tmp_path, env=os.environ | {"XDG_CONFIG_HOME": str(tmp_path / "settings")}
    )
    assert f"no longer finds {site}" in done.stderr
    assert site.read_text() == "jobs: 3\n"


def test_a_file_in_the_way_is_named(tmp_path):
    (tmp_path / "slurm").write_text("notes")
    assert "slurm is in the way" in cli("init", "--slurm", cwd=tmp_path, status=2).stderr
    assert (tmp_path / "slurm").read_text() == "notes"


def test_no_slurm_client_runs_outside_the_cluster_tests():
    done = subprocess.run(["scontrol", "--version"], capture_output=True, text=True)
    assert done.returncode == 1
    assert "this test has no Slurm cluster" in done.stderr
