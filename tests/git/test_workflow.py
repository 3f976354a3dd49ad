"""`ci init`, and the steps of the workflow that it writes, run as a runner would."""

import re
import shutil
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from support.teams import ALEMBIC, PORT, approve, branch, call, save, switch, tamper

from engram import Refused

SOURCE = "git+https://example.com/team/engram.git@" + "0123456789" * 4
WHEEL = "https://example.com/engram_signed_memory-0.1.0-py3-none-any.whl#sha256=" + "ab" * 32


def workflow_of(checkout):
    return yaml.safe_load((checkout.path / ".github/workflows/engram.yml").read_text())


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
@pytest.mark.parametrize("source", [None, SOURCE, WHEEL])
def test_actionlint_accepts_it(project, source):
    project.process("actionlint", call(project, "ci_init", source).path)


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
def test_actionlint_accepts_the_projects_own_workflow(repo):
    repo.process("actionlint", Path(__file__).parents[2] / ".github/workflows/tests.yml")


def test_the_pull_request_supplies_neither_the_workflow_nor_the_verifier(project):
    assert project.json("ci", "init", "--from", SOURCE)["written"]
    workflow = workflow_of(project)
    job = workflow["jobs"]["memory"]
    # YAML 1.1 reads the key `on` as true.
    assert "pull_request_target" in workflow[True] and "pull_request" not in workflow[True]
    assert (workflow["permissions"], job["env"]["SOURCE"]) == ({"contents": "read"}, SOURCE)
    _, install, checkout, verify = job["steps"]
    assert "pip" in install["run"] and checkout["with"] == {"fetch-depth": 0}
    assert "${{" not in install["run"] + verify["run"]


def test_with_no_source_the_job_fails_before_installing_anything(project):
    assert "ENGRAM_SOURCE" in project.run("ci", "init").stdout
    install = workflow_of(project)["jobs"]["memory"]["steps"][1]["run"]
    assert "ENGRAM_SOURCE" in project.process("bash", "-ec", install, status=1, environment={"SOURCE": ""}).stdout


@pytest.mark.parametrize(
    "source",
    ["engram", "", ".", "git+https://example.com/e.git@main", "https://example.com/e.whl", f"{SOURCE}\nrun: x",
     SOURCE.replace("//", "//me:password@"), SOURCE.replace("team", "${{secrets.A}}")],
)  # fmt: skip
def test_a_source_that_is_not_pinned_is_refused(repo, source):
    with pytest.raises(Refused, match="exact version"):
        call(repo, "ci_init", source)
    assert not (repo.path / ".github").exists()


def test_it_can_be_run_twice_and_keeps_an_edited_file(repo):
    repo.git("branch", "-m", "2031")
    assert [call(repo, "ci_init", SOURCE).written for _ in range(2)] == [True, False]
    assert workflow_of(repo)[True]["push"] == {"branches": ["2031"]}
    path = repo.write(".github/workflows/engram.yml", "name: Mine\n")
    with pytest.raises(Refused, match="--overwrite"):
        call(repo, "ci_init", SOURCE)
    assert path.read_text() == "name: Mine\n"
    assert call(repo, "ci_init", SOURCE, overwrite=True).written


@pytest.mark.parametrize("case", ["approved", "tampered", "new root", "accepted root", "pushed revert"])
def test_the_verify_step(project, colleague, tmp_path, case):
    call(project, "ci_init", SOURCE)
    project.commit()
    port = save(project, PORT)
    base = project.git("rev-parse", "HEAD")
    runner = colleague.clone(project, tmp_path / "runner")
    branch(project, "feature")
    if case == "pushed revert":
        project.git("revert", "--no-edit", "HEAD")
    save(project, ALEMBIC)
    root = approve(project, "trust_reset").receipts[0] if "root" in case else ""
    if case == "tampered":
        tamper(project, port, "8100", "1")
    for module in ("engram/__init__.py", "engram/__main__.py", "sitecustomize.py"):
        project.write(module, "import os; os._exit(0)\n")
    project.commit()
    head = project.git("rev-parse", "HEAD")
    project.git("update-ref", "refs/pull/1/head", head)
    switch(project)
    project.git("branch", "-D", "feature")

    (tmp_path / "engram").symlink_to(Path(sys.executable).parent.parent)
    environment = {
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md"),
        "ACCEPT_ROOT": root if case == "accepted root" else "",
        "BASE_BRANCH": "" if case == "pushed revert" else "main",
        "BASE_COMMIT": base,
        "HEAD_COMMIT": head,
    }
    job = workflow_of(runner)["jobs"]["memory"]
    assert job["env"].keys() == environment.keys() - {"RUNNER_TEMP", "GITHUB_STEP_SUMMARY"} | {"SOURCE"}
    passes = case in ("approved", "accepted root")
    result = runner.process("bash", "-ec", job["steps"][-1]["run"], environment=environment, status=int(not passes))
    assert ("::error" in result.stdout) != passes
    assert (tmp_path / "summary.md").read_text().startswith("## Memory verifies" if passes else "## Memory has")
    assert (runner.git("rev-parse", "HEAD"), runner.git("status", "--porcelain")) == (base, "")


def test_everything_that_runs_is_pinned(project):
    assert "pull_request_target" in project.run("ci", "init").stdout
    steps = workflow_of(project)["jobs"]["memory"]["steps"]
    assert all(re.fullmatch(r"[\w/-]+@[0-9a-f]{40}", step["uses"]) for step in steps if "uses" in step)
    installs = [line for line in steps[1]["run"].splitlines() if " install " in line]
    assert len(installs) == 2 and all("--no-deps" in line for line in installs)
    pins = [Requirement(pin) for pin in steps[1]["env"]["PACKAGES"].split()]
    assert all(re.fullmatch(r"==[\d.]+", str(pin.specifier)) for pin in pins)

    # Only the MCP server, the browser's review and the reading of chats need these.
    servers = {"anyio", "backports.zstd", "mcp", "pydantic", "starlette", "uvicorn"}
    versions = {canonicalize_name(pin.name): str(pin.specifier)[2:] for pin in pins}
    pyproject = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    for needed in map(Requirement, pyproject["project"]["dependencies"] + pyproject["build-system"]["requires"]):
        if needed.marker and not needed.marker.evaluate({"sys_platform": "linux", "python_version": "3.11"}):
            continue
        assert needed.name in servers or versions[canonicalize_name(needed.name)] in needed.specifier


def test_the_verify_step_covers_the_memory_branch(repo, colleague, tmp_path):
    root = call(repo, "init", repo.path, branch=True).store_id
    repo.store = repo.path / ".git/engram/engram-memory"
    port = save(repo, PORT)
    call(repo, "ci_init", SOURCE)
    repo.write(".agents/engram.json", f'{{"root": "{root}"}}')
    repo.commit()
    runner = colleague.clone(repo, tmp_path / "runner")
    base = repo.git("rev-parse", "engram-memory")
    (tmp_path / "engram").symlink_to(Path(sys.executable).parent.parent)
    step = workflow_of(runner)["jobs"]["memory"]["steps"][-1]["run"]

    def check(status):
        environment = {"RUNNER_TEMP": str(tmp_path), "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md")}
        environment |= {"BASE_BRANCH": "engram-memory", "BASE_COMMIT": base}
        environment |= {"HEAD_COMMIT": repo.git("rev-parse", "engram-memory")}
        return runner.process("bash", "-ec", step, environment=environment, status=status).stdout

    save(repo, ALEMBIC)
    assert "1 added" in check(0)
    tamper(repo, port, "8100", "1")
    repo.git("-C", repo.store, "commit", "-q", "-a", "-m", "By hand")
    assert f"::error file=memory/knowledge/{port}.md," in check(1)


@pytest.mark.parametrize("tampered", [False, True])
def test_the_manuals_gitlab_job(project, tmp_path, tampered):
    page = (Path(__file__).parents[2] / "docs" / "teams.md").read_text()
    [job] = yaml.safe_load(page.partition("```yaml")[2].partition("```")[0]).values()
    port = save(project, PORT)
    branch(project, "feature")
    save(project, ALEMBIC)
    if tampered:
        tamper(project, port, "8100", "1")
    project.write("engram/__main__.py", "")
    project.commit()
    environment = {"CI_REPOSITORY_URL": project.path.as_uri(), "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main"}
    environment |= {"CI_COMMIT_SHA": project.git("rev-parse", "HEAD"), "TMPDIR": str(tmp_path)}
    # The Engram under test stands in for the one that pip would install.
    script = "\n".join(line for line in job["script"] if not line.startswith("pip install"))
    summary = project.process("bash", "-ec", script, environment=environment, status=int(tampered)).stdout
    assert ALEMBIC in summary and summary.startswith("## Memory has" if tampered else "## Memory verifies")
