from support.repositories import write

from dsci.engine.prepare.projects.jit_locks import clear_interrupted_builds


def test_only_a_dead_builders_jit_lock_is_cleared(tmp_path):
    write(tmp_path, {"dead/lock": "", "live/lock": "", "ready-1.json": "{}"})
    with (tmp_path / "live/lock").open():
        assert clear_interrupted_builds(tmp_path) == ["dead"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["live"]
