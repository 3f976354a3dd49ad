"""What a candidate clashes with: a key within its scope, a guidance file, or an upstream."""

import pytest

import engram


@pytest.mark.parametrize(
    ("globs", "verdict"),
    [("packages/api/**", "ADD"), ("packages/web/src/**", "SUPERSEDE"), ("*.ts", "SUPERSEDE"), ("", "SUPERSEDE")],
)
def test_keys_clash_only_where_globs_can_overlap(project, globs, verdict):
    project.api.save("Always test with vitest. | KEY: runner | APPLIES_TO: packages/web/**", force=True)
    [item] = project.api.save(f"Always test with pytest. | KEY: runner | APPLIES_TO: {globs}").candidates
    assert item.verdict == verdict


def test_superseding_an_imported_rule_names_the_line_to_change(project):
    file = project.write("CLAUDE.md", "# Rules\n\n\nAlways install\npackages with npm.\n")
    project.commit()
    [old] = project.api.take_control(force=True).written
    correction = f"Always install packages with pnpm. | SUPERSEDES: {old}"
    assert any("CLAUDE.md, line 4" in warning for warning in project.api.save(correction).candidates[0].warnings)
    file.write_text("# Rules\n\n- Never deploy on Fridays.\n")
    assert not project.api.save(correction).candidates[0].warnings


def test_a_candidate_is_told_of_upstream_memory_and_never_changes_it(project, approver, tmp_path):
    company = approver.new_repository(tmp_path / "company")
    engram.Engram.init(company.path)
    [theirs] = company.api.save("Access tokens expire after 15 minutes. | KEY: token-life", force=True).written
    project.api.upstream_add("company", str(company.path), force=True)

    def planned(text, **consent):
        return project.api.save(text, **consent).candidates[0]

    repeat = planned("Access tokens expire after 15 minutes.")
    assert (repeat.verdict, repeat.target, repeat.can_be_added) == ("NOOP", f"company:{theirs}", True)
    assert str(company.path) in planned(f"Tokens last an hour. | SUPERSEDES: company:{theirs}").blocked
    for text in ("Sessions last for one day. | KEY: token-life", "Access tokens expire after 60 minutes."):
        item = planned(text, force=True)
        assert item.verdict == "ADD"
        assert theirs in item.warnings[0] and str(company.path) in item.warnings[0]
    assert not project.git("status", "--short") and project.api.verify().ok


@pytest.mark.parametrize(("force", "needs_digest"), [("forbid", False), ("digest", True)])
def test_the_policys_force_governs_promote(project, force, needs_digest):
    policy = project.store / "policies" / "policy.yaml"
    policy.write_text(policy.read_text().replace("force: allow", f"force: {force}"))
    assert project.api.policy_apply(ask=lambda _: engram.Answer("accept")).commit
    waiting = project.api.propose("day", "Never deploy on Fridays.", scope="team", actor="agent", apply=True)
    with pytest.raises(engram.Refused, match="policy"):
        project.api.promote(waiting.candidate_id, apply=True)
    if needs_digest:
        digest = project.api.promote(waiting.candidate_id).plan.digest
        assert project.api.promote(waiting.candidate_id, apply=True, expect=digest).plan.written


def test_a_successor_does_not_inherit_a_key_that_would_then_clash(project):
    [web] = project.api.save("Always test with vitest. | KEY: runner | APPLIES_TO: web/**", force=True).written
    project.api.save("Always test with pytest. | KEY: runner | APPLIES_TO: api/**", force=True)
    for globs, key in (("web/**", "runner"), ("", None)):
        [item] = project.api.save(f"Always run jest. | SUPERSEDES: {web} | APPLIES_TO: {globs}").candidates
        assert item.details.get("key") == key
