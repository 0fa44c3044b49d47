import pytest

from dsci.model.record import Cause, Record
from dsci.store.runs import save_record

ISSUES = "/api/v3/repos/team/DeepSpeed/issues"
BY_WORKFLOW = {"user": {"login": "github-actions[bot]"}, "author_association": "NONE"}
MARKED = {"state": "open", "body": "<!-- deepspeed-ci: precompile_ops -->", "labels": ["ci-failure"]}


@pytest.fixture
def issues(api):
    """A tracker that lists one issue a page, so that every search has to turn pages."""
    issues = []

    def reply(request):
        if request.method == "GET":
            query, page = request.query, int(request.query.get("page", 0))
            found = [
                one for one in issues if one["state"] == query["state"] and query["labels"] in one["labels"]
            ]
            more = f"{api.url}/more?state={query['state']}&labels={query['labels']}&page={page + 1}"
            return 200, found[page : page + 1], {"Link": f'<{more}>; rel="next"'} if found[page + 1 :] else {}
        if request.path == ISSUES:
            opened = {"number": len(issues) + 1, "state": "open", "comments": [], **BY_WORKFLOW}
            issues.append(opened | request.body)
            return 201, issues[-1], {}
        issue = issues[int(request.path.removeprefix(f"{ISSUES}/").split("/")[0]) - 1]
        if request.path.endswith("/comments"):
            issue["comments"].append(request.body["body"])
        else:
            issue.update(request.body)
        return 200, issue, {}

    api.reply = reply
    return issues


@pytest.fixture
def finish(run, api, tmp_path):
    def finish(result, job="precompile_ops", number=1, status=0):
        return run(
            *("dsci", "update-issue", "--job", job, "--result", result, "--run", tmp_path / "runs"),
            cwd=tmp_path,
            status=status,
            GITHUB_API_URL=api.url,
            GITHUB_SERVER_URL="https://example.invalid",
            GITHUB_REPOSITORY="team/DeepSpeed",
            GITHUB_RUN_ID=number,
        )

    return finish


def test_one_issue_is_opened_updated_and_closed(finish, issues, tmp_path):
    finish("failure", job="nv_megatron")
    finish("failure", number=11)
    other, issue = issues
    assert "nv-pre-compile-ops" in issue["title"]
    assert "/actions/runs/11" in issue["body"] and "no run folder" in issue["body"]

    record = Record("1", "precompile_ops", status="failed", causes=[Cause("async_io did not build")])
    save_record(tmp_path / "runs", record)
    (tmp_path / "runs" / "bisection.md").write_text("**Culprit: ninja 2.0**\n")
    finish("cancelled", number=12)
    assert "Culprit: ninja 2.0" in issue["body"]
    assert len(issues) == 2
    assert "/actions/runs/12" in issue["body"] and "async_io did not build" in issue["body"]

    finish("success", number=13)
    assert (other["state"], issue["state"]) == ("open", "closed")
    assert "/actions/runs/13" in issue["comments"][0]

    (tmp_path / "runs" / "record.json").write_text("{")
    finish("failure")
    assert issue["state"] == "closed"
    assert "cannot be read" in issues[2]["body"]


@pytest.mark.parametrize(("shard", "words"), [("1/2", "shard 2 is missing"), ("", "do not show the failure")])
def test_the_issue_of_a_failure_never_says_passed(finish, issues, tmp_path, shard, words):
    save_record(tmp_path / "runs", Record("1", "precompile_ops", status="passed", shard=shard))
    finish("failure")
    assert words in issues[0]["body"] and "PASSED" not in issues[0]["body"]


def test_a_skipped_run_asks_nothing(finish, api):
    finish("skipped")
    assert api.requests == []


def test_pull_requests_and_unlabelled_copies_are_left_alone(finish, issues):
    copy = MARKED | BY_WORKFLOW
    issues += [{**copy, "number": 1, "labels": []}, {**copy, "number": 2, "pull_request": {}}]
    assert "no open issue" in finish("success")
    assert [issue["state"] for issue in issues] == ["open", "open"]


def test_an_outsiders_issue_with_the_label_and_the_marker_is_not_adopted(finish, issues):
    authors = [
        {"user": {"login": "stranger"}, "author_association": "NONE"},
        {"user": {"login": "once-merged"}, "author_association": "CONTRIBUTOR"},
        {"user": {"login": "other-app[bot]"}, "author_association": "NONE"},
        {"user": None},
    ]
    outsiders = [{**MARKED, "number": number, **author} for number, author in enumerate(authors, 1)]
    issues += [dict(issue) for issue in outsiders]
    assert "Opened issue 5" in finish("failure")
    assert "Updated issue 5" in finish("failure")
    assert finish("success").strip() == "Closed issue 5."
    assert issues[:4] == outsiders


def test_an_issue_opened_with_a_maintainers_token_is_found_again(finish, issues):
    issues.append({**MARKED, "number": 1, "user": {"login": "maintainer"}, "author_association": "MEMBER"})
    assert "Updated issue 1" in finish("failure")


@pytest.mark.parametrize(("failing", "posts"), [("GET", 0), ("POST", 1)])
def test_a_failing_api_fails_the_task_and_opens_no_duplicate(finish, api, failing, posts):
    api.reply = lambda request: (502, b"", {}) if request.method == failing else (200, [], {})
    assert "HTTP 502" in finish("failure", status=1)
    assert sum(request.method == "POST" for request in api.requests) == posts


def test_an_unknown_result_lists_the_known_ones(finish):
    assert "success, failure, cancelled, skipped" in finish("red", status=1)
