from support.rig import PROGRAMS, Rig


def test_without_the_programs_a_dry_run_works_and_a_run_names_what_is_missing(tmp_path):
    bare = Rig(tmp_path / "home", tmp_path, {"PATH": PROGRAMS})
    shown = bare.run("nv_a6000", "--container", "--slurm", "account=lab", "--shards", "2", "--dry-run").output
    assert all(
        word in shown for word in ("apptainer", "--nv", "--account=lab", "--array=0-1", "==> environment")
    )
    assert not bare.home.exists()
    assert "sbatch is not installed" in bare.run("nv_a6000", "--slurm").red().cause["message"]
    assert "podman is not installed" in bare.run("precompile_ops", "--container").red().cause["message"]
