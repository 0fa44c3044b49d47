import random

from dsci.model.names import parse_pin
from dsci.project.requirement_files import pinned_text, read_requirements


def test_pinning_changes_only_its_own_line(tmp_path):
    pick = random.Random(6)
    others = ["# a_b==1", "", "a-b-c>=1", "other ; python_version < '3.11'  # Why."]
    for _ in range(100):
        own = pick.choice(["a_b", "A.B==1.0", "a-b[x]>=1  # Kept.", None])
        lines = pick.sample([*others, *filter(None, [own])], k=len(others) + bool(own))
        (tmp_path / "in").write_bytes(
            pick.choice(["\n", "\r\n"]).join(lines).encode(pick.choice(["utf-8", "utf-8-sig"]))
        )
        name, version = parse_pin(pick.choice(["a-b==2.0", " A_B == 2.0 ", "'a.b==2.0'", "a-b=v2.0"]))
        (tmp_path / "out").write_text(text := pinned_text(tmp_path / "in", {name: version}))
        assert [
            str(item.specifier) for item in read_requirements(tmp_path / "out") if item.name == "a-b"
        ] == ["==2.0"]
        assert set(filter(None, others)) <= set(text.splitlines()) and ("Kept" in text) == (
            "Kept" in (own or "")
        )
