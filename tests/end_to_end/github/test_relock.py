import re

import yaml
from support.repositories import write

PACKAGE = "https://example.invalid/team/deepspeed-ci@v1"


def test_one_pull_request_lists_what_moved(run, checkout, api, project, tmp_path):
    run(
        "dsci",
        "init",
        "--package",
        PACKAGE,
        "--job",
        "no_torch,dco,xpu_compile",
        "--relock",
        cwd=checkout.path,
    )
    head = checkout.commit()
    jobs = yaml.safe_load((checkout.path / ".github/workflows/dsci-relock.yml").read_text())["jobs"]
    assert jobs["lock"]["steps"][2]["env"] == {"JOBS": "dco,no_torch"}
    assert [name for name, job in jobs.items() if "permissions" in job] == ["propose"]

    old = (project / "requirements/stacks/no_torch.txt").read_text()
    new = re.sub(r"(?m)^build==\S+", "build==99", old)
    unchanged = (project / "requirements/stacks/formatting.txt").read_text()
    write(
        tmp_path / "locks",
        {"no_torch.txt": new, "formatting.txt": unchanged, "other.txt": "a==1", "no_torch.in": ""},
    )
    branches, pulls = [], []

    def reply(request):
        path = request.path.partition("/repos/team/ds")[2]
        if (request.method, path) == ("POST", "/git/refs"):
            branches.append({"ref": request.body["ref"]})
        if (request.method, path) == ("POST", "/pulls"):
            pulls.append({"number": 7})
        lists = {"/pulls": pulls, "/git/matching-refs/heads/dsci/relock": branches}
        anything = {"sha": path, "tree": {"sha": "old tree"}, "ref": "", "number": 7}
        return 200, lists.get(path, anything) if request.method == "GET" else anything, {}

    def propose(result):
        api.requests.clear()
        variables = {"GITHUB_API_URL": api.url, "GITHUB_REPOSITORY": "team/ds", "GITHUB_REF_NAME": "master"}
        step = jobs["propose"]["steps"][-1]["run"]
        printed = run("sh", "-c", step, cwd=checkout.path, RUNNER_TEMP=tmp_path, RESULT=result, **variables)
        return printed, {(item.method, item.path.partition("/ds/")[2]): item.body for item in api.requests}

    api.reply = reply
    printed, sent = propose("success")
    (entry,) = sent["POST", "git/trees"]["tree"]
    assert (entry["path"], entry["content"]) == (".dsci/requirements/stacks/no_torch.txt", new)
    assert sent["POST", "git/trees"]["base_tree"] == "old tree" and sent["POST", "git/commits"][
        "parents"
    ] == [head]
    opened = sent["POST", "pulls"]
    assert (opened["head"], opened["base"], printed) == ("dsci/relock", "master", "Opened pull request 7.\n")
    assert re.findall(r"`(\w+) \S+ -> (\S+)` \| (.*) \|", opened["body"]) == [("build", "99", "no_torch")]

    printed, sent = propose("failure")
    assert sent["PATCH", "git/refs/heads/dsci/relock"] == {"sha": "/git/commits", "force": True}
    assert "The CPU jobs **fail**" in sent["PATCH", "pulls/7"]["body"] and len(pulls) == 1
    assert checkout.git("status", "--porcelain") == ""
