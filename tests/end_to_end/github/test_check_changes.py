import time

import pytest

RUN, SKIP = "has_changes=true\n", "has_changes=false\n"
THIS, OTHER = "a" * 40, "b" * 40
TOKEN = "token-for-the-loopback-server"
RUNS = "/api/v3/repos/team/DeepSpeed/actions/workflows/aws-torch-latest-full.yml/runs"


def green(commit, day=1, conclusion="success"):
    return {"head_sha": commit, "created_at": f"2026-01-{day:02}T08:00:00Z", "conclusion": conclusion}


def runs(*listed, **headers):
    return 200, {"workflow_runs": list(listed)}, headers


@pytest.fixture
def scheduled(gate, api):
    def scheduled(*options, **changes):
        variables = {
            "GITHUB_ACTIONS": "true",
            "GITHUB_EVENT_NAME": "schedule",
            "GITHUB_API_URL": api.url,
            "GITHUB_REPOSITORY": "team/DeepSpeed",
            "GITHUB_REF_NAME": "master",
            "GITHUB_SHA": THIS,
            "GITHUB_TOKEN": TOKEN,
        }
        outputs, printed = gate("check_changes", "aws_torch_latest_full", *options, **variables | changes)
        assert TOKEN not in printed
        return outputs, printed

    return scheduled


def test_the_same_commit_is_skipped(scheduled, api, tmp_path):
    api.reply = lambda request: runs(green(THIS))
    (tmp_path / "netrc").write_text("default login someone password other")
    assert scheduled(NETRC=tmp_path / "netrc")[0] == SKIP
    (request,) = api.requests
    assert (request.path, request.authorization) == (RUNS, f"Bearer {TOKEN}")
    assert request.query.items() >= {"branch": "master", "status": "success", "event": "schedule"}.items()


@pytest.mark.parametrize(
    "listed", [[], [green(THIS, 1), green(OTHER, 2)], [green(THIS, conclusion="failure")]]
)
def test_it_runs_unless_the_last_green_run_had_this_commit(scheduled, api, listed):
    api.reply = lambda request: runs(*listed)
    outputs, printed = scheduled()
    assert outputs == RUN
    assert "::warning" not in printed


def test_the_newest_run_may_be_on_any_page(scheduled, api):
    pages = {
        None: runs(green(OTHER, 2), Link=f'<{api.url}/runs?page=2>; rel="next"'),
        "2": runs(green(THIS, 3), Link=f'<{api.url}/runs?page=3>; rel="next"'),
        "3": runs(green(OTHER, 1)),
    }
    api.reply = lambda request: pages[request.query.get("page")]
    assert scheduled()[0] == SKIP
    assert len(api.requests) == 3


def test_a_manual_run_asks_nothing(scheduled, api):
    assert scheduled(GITHUB_EVENT_NAME="workflow_dispatch")[0] == RUN
    assert api.requests == []


def test_two_server_errors_are_retried(scheduled, api):
    api.reply = lambda request: runs(green(THIS)) if len(api.requests) == 3 else (502, b"", {})
    assert scheduled()[0] == SKIP


def trickle():
    for _ in range(300):
        time.sleep(0.1)
        yield b" "


@pytest.mark.parametrize(
    ("reply", "warning"),
    [
        (lambda url: (500, b"", {}), "HTTP 500"),
        (lambda url: (401, {"message": f"Bad {TOKEN}\n::error::"}, {}), "Bad ***"),
        (lambda url: (403, {}, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "9"}), "rate limit"),
        (lambda url: (429, {}, {"retry-after": "3600"}), "rate limit"),
        (lambda url: (200, b"<html>\xff", {}), "unexpected"),
        (lambda url: runs({"head_sha": None}), "unexpected"),
        (lambda url: (200, b"{", {"Content-Length": "99"}), "Cannot reach"),
        (lambda url: runs(green(THIS), Link=f'<{url}/again>; rel="next"'), "more than 10 pages"),
        (lambda url: runs(green(THIS), Link=f'<{url}-elsewhere/2>; rel="next"'), "another server"),
    ],
)
def test_a_bad_reply_means_run_with_a_warning(scheduled, api, reply, warning):
    api.reply = lambda request: reply(api.url)
    outputs, printed = scheduled()
    assert outputs == RUN
    (command,) = (line for line in printed.splitlines() if line.startswith("::"))
    assert command.startswith("::warning::") and warning in command


def test_a_reply_that_trickles_is_given_up(scheduled, api):
    api.reply = lambda request: (200, trickle(), {})
    outputs, printed = scheduled("--timeout=0.5")
    assert outputs == RUN
    assert "did not answer within 0.5 s" in printed


def test_a_token_that_is_no_valid_header_is_not_shown(scheduled, api):
    assert scheduled(GITHUB_TOKEN=f"{TOKEN}\n{TOKEN}")[0] == RUN


def test_in_a_terminal_it_asks_about_origin_and_head(gate, api, checkout):
    checkout.git("remote", "add", "origin", "git@example.invalid:team/DeepSpeed.git")
    settings = (200, {"default_branch": "trunk"}, {})
    api.reply = lambda request: runs(green(checkout.base)) if request.path == RUNS else settings
    assert gate("check_changes", "aws_torch_latest_full", GITHUB_API_URL=api.url)[0] == SKIP
    assert (api.requests[-1].query["branch"], api.requests[-1].authorization) == ("trunk", None)
