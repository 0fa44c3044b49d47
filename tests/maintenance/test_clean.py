import os
import re
import time

import pytest

from dsci.maintenance.prune import find_entries, prune
from dsci.store.home import in_use, unused

DAY = 86400


def make(store, name, *, days, mib=1, linked_to=None):
    entry = store.home.root / name
    with in_use(entry):
        entry.mkdir()
        if linked_to:
            os.link(linked_to / "file", entry / "file")
        else:
            with (entry / "file").open("wb") as file:
                file.write(os.urandom(mib << 20))
                # Some file systems count a file's blocks only once they are written.
                os.fsync(file.fileno())
        os.utime(entry, (time.time() - days * DAY,) * 2)
    return entry


def clean(store, *arguments):
    finished = store.run("clean", *arguments)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def test_with_no_option_it_shows_sizes_and_counts_hard_links_once(store):
    cache = make(store, "package-cache", days=90, mib=4)
    entries = [cache, make(store, "workspaces/a", days=90, linked_to=cache), make(store, "runs/a", days=90)]
    shown = clean(store)
    assert re.search(r"package-cache +4\.0 MiB +1", shown) and re.search(r"total +5\.0 MiB +3", shown)
    assert all(entry.exists() for entry in entries)


def test_a_home_that_does_not_exist_is_not_created(store):
    assert "Freed 0 B" in clean(store, "--max-size", "0")
    assert not store.home.root.exists()


def test_it_prunes_by_age_and_a_dry_run_only_says_so(store):
    old, cache, new = (
        make(store, "runs/old", days=31),
        make(store, "compiler-cache", days=40),
        make(store, "runs/new", days=29),
    )
    planned = clean(store, "--older-than", "30d", "--dry-run")
    assert old.exists() and cache.exists()
    done = clean(store, "--older-than", "30d")
    assert (old.exists(), cache.exists(), new.exists()) == (False, False, True)
    assert planned.replace("Would delete", "Deleted").replace("Would free", "Freed") == done
    assert list(store.home.root.rglob("file")) == [new / "file"]


def test_it_prunes_the_least_recently_used_until_the_rest_fits(store):
    cache = make(store, "package-cache", days=3, mib=4)
    # Deleting this frees nothing while uv's cache holds the same file.
    workspace = make(store, "workspaces/a", days=9, linked_to=cache)
    entries = [workspace, make(store, "sources/a", days=5), cache, make(store, "runs/a", days=1)]
    clean(store, "--max-size", "5.5M")
    assert [entry.exists() for entry in entries] == [False, False, True, True]


def test_what_a_running_job_uses_stays(store):
    run, workspace, idle = (make(store, name, days=90) for name in ("runs/a", "workspaces/a", "wheels/a"))
    with in_use(run), unused(workspace):
        shown = clean(store, "--max-size", "0")
    assert (run.exists(), workspace.exists(), idle.exists()) == (True, True, False)
    assert "Kept runs/a: it is in use." in shown and "the rest is in use" in shown


def test_an_entry_used_after_it_was_measured_stays(store):
    entry = make(store, "sources/a", days=90)
    entries = find_entries(store.home)
    os.utime(entry)
    verdicts = prune(store.home, entries, older_than=DAY, max_bytes=None, dry_run=False)
    assert [verdict.outcome for verdict in verdicts] == ["in use"] and entry.exists()


def test_only_what_the_engine_made_is_deleted(store):
    entry = make(store, "downloads/ours", days=90)
    theirs = [
        store.home.root / name / "file"
        for name in ("downloads/theirs", "test-downloads", "photos", "history/job")
    ]
    for file in theirs:
        file.parent.mkdir(parents=True)
        file.write_text("keep")
    (entry / "link").symlink_to(store.home.root / "photos")
    with in_use(store.home.ccache):
        store.home.ccache.symlink_to(store.home.root / "photos")
    clean(store, "--max-size", "0", "--older-than", "0")
    assert not entry.exists() and store.home.ccache.is_symlink()
    assert all(file.exists() for file in theirs)


def test_an_interrupted_clean_leaves_no_half_entry_and_the_next_one_finishes(store, monkeypatch):
    entry = make(store, "toolchains/a", days=90)
    (entry / "read-only").mkdir()
    (entry / "read-only/file").touch()
    (entry / "read-only").chmod(0o500)

    def interrupt(path):
        raise KeyboardInterrupt

    monkeypatch.setattr("dsci.maintenance.prune.remove", interrupt)
    with pytest.raises(KeyboardInterrupt):
        list(prune(store.home, find_entries(store.home), older_than=None, max_bytes=0, dry_run=False))
    assert not entry.exists() and list(store.home.root.rglob("file"))
    clean(store, "--older-than", "1w")
    assert not list(store.home.root.rglob("file"))


@pytest.mark.parametrize("option", ["--max-size=20", "--max-size=-1G", "--older-than=30", "--older-than=3x"])
def test_an_unclear_amount_is_refused(store, option):
    entry = make(store, "runs/a", days=90)
    finished = store.run("clean", option)
    assert finished.returncode == 1 and "such as" in finished.stderr and entry.exists()
