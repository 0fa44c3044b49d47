"""The jobs that read a checkout's history: dco and release_check."""

import json

import pytest

SIGNED = "Signed-off-by: test <test@example.invalid>"
BOT = "helper[bot] <helper@example.invalid>"


@pytest.fixture
def job(run, checkout, tmp_path):
    """Runs a job, and gives its first cause."""

    def job(name, status=0, **variables):
        run(
            "dsci",
            "run",
            name,
            "--offline",
            cwd=checkout.path,
            status=status,
            DSCI_HOME=tmp_path / "home",
            **variables,
        )
        record = json.loads(max(tmp_path.glob("home/runs/*/record.json")).read_text())
        return "\n".join(f"{cause['message']}\n{cause['detail']}" for cause in record["causes"])

    (checkout.path / "version.txt").write_text("0.20.3\n")
    checkout.git("commit", "--all", "--signoff", "--message=Version")
    return job


def add(checkout, message, *options):
    checkout.git("commit", "--allow-empty", f"--message={message}", *options)
    return checkout.git("rev-parse", "HEAD")


def test_a_branch_is_red_until_its_own_commits_are_signed_off(job, checkout):
    checkout.git("checkout", "master")
    add(checkout, "Unsigned, and not this branch's")
    checkout.git("checkout", "topic")
    checkout.git("merge", "master", "--message=Merge")
    add(checkout, "By a bot", f"--author={BOT}")
    add(checkout, f"Committed for another\n\n{SIGNED}", "--author=Other <other@example.invalid>")
    job("dco")
    add(checkout, "Forgotten")
    add(checkout, "Wrong\n\nSigned-off-by: Other <other@example.invalid>")
    headline, *lines = job("dco", status=1).splitlines()
    assert headline == "2 of 6 commits are not signed off."
    assert (
        "Wrong: it is signed off by Other" in lines[0] and f"Forgotten: it has no line `{SIGNED}`" in lines[1]
    )


def test_in_ci_only_github_grants_an_exemption(job, checkout, api, tmp_path):
    bot = add(checkout, "By a bot", f"--author={BOT}")
    head = add(checkout, "In a bot's name", f"--author={BOT}")
    person = {"name": "test", "email": "test@example.invalid"}
    content = {"author": person, "committer": person, "message": "Squashed away"}
    ends = {"base": {"sha": checkout.base, "ref": "master"}, "head": {"sha": head}}
    app = {"id": 5}

    def reply(request):
        path = request.path.partition("/repos/team/ds/")[2]
        commit = {"sha": "f" * 40, "commit": content, "parents": [{}]}
        answers = {
            f"commits/{head}/check-runs": {
                "check_runs": [{"name": "DCO", "conclusion": "success", "app": app}]
            },
            f"commits/{bot}": commit | {"author": {"type": "Bot"}},
            f"commits/{head}": commit | {"author": {"type": "User"}},
            "pulls/12": ends,
            f"compare/{checkout.base}...{head}": {"commits": [commit]},
        }
        return 200, answers[path], {}

    def dco(name, event, status):
        (tmp_path / "event").write_text(json.dumps({name: event}))
        github = {
            "API_URL": api.url,
            "REPOSITORY": "team/ds",
            "EVENT_NAME": name,
            "EVENT_PATH": tmp_path / "event",
        }
        return job("dco", status, **{f"GITHUB_{key}": value for key, value in github.items()})

    api.reply = reply
    assert dco("pull_request", ends, 1).startswith(f"1 of 3 commits are not signed off.\n{head[:12]}")
    queue = {
        "base_sha": head,
        "head_sha": add(checkout, "The queue's own"),
        "head_ref": f"queue/master/pr-12-{head}",
    }
    assert dco("merge_group", queue, 1).startswith(
        "1 of 1 commits are not signed off.\nffffffffffff Squashed"
    )
    app["id"] = 1861
    dco("pull_request", ends, 0)
    api.reply = lambda _: (404, {"message": "Not Found"}, {})
    assert dco("pull_request", ends, 1).startswith("2 of 3")


def test_a_release_is_the_tag_that_was_pushed_and_matches_version_txt(job, checkout):
    assert "not at a release's tag" in job("release_check", status=1)
    checkout.git("tag", "v0.20.4")
    assert "The tag is v0.20.4, and version.txt says 0.20.3." in job("release_check", status=1)
    checkout.git("tag", "--annotate", "--message=Release", "v0.20.3")
    job("release_check", GITHUB_REF="refs/tags/v0.20.3")
    add(checkout, "Later")
    assert "another commit" in job("release_check", status=1, GITHUB_REF="refs/tags/v0.20.3")
