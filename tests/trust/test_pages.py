"""The threat model's links, and the format page's recipe."""

import re

import pytest
from markdown_it import MarkdownIt
from support.shared import PROJECT

DOCS = PROJECT / "docs"
THREAT_MODEL = (DOCS / "threat-model.md").read_text(encoding="utf-8")


def test_every_threat_links_to_a_test_that_exists():
    rows = [line for line in THREAT_MODEL.splitlines() if line.startswith("| ") and not line.startswith("| Attack")]
    assert rows and [row for row in rows if ".py#test_" not in row] == []
    for path, name in re.findall(r"\]\((\S+\.py)#(\w+)\)", THREAT_MODEL):
        assert f"\ndef {name}(" in (DOCS / path).read_text(encoding="utf-8"), name


@pytest.mark.parametrize("changed", ["nothing", "memory", "receipt", "key"])
def test_the_recipe_passes_only_what_the_key_signed(project, forger, stranger, tmp_path, changed):
    blocks = MarkdownIt().parse((DOCS / "format.md").read_text(encoding="utf-8"))
    [recipe] = (block.content for block in blocks if block.info == "sh" and "ssh-keygen" in block.content)
    plan = project.api.save("rule", "Use pnpm for installs.", force=True)
    if path := {"memory": project.memory_file(*plan.written), "receipt": forger.path_of(*plan.receipts)}.get(changed):
        path.write_text(path.read_text().replace("pnpm", "yarn"))
    key = stranger.save(tmp_path) if changed == "key" else project.person.key
    result = project.process("bash", "-ec", recipe, environment={"approver_key": f"{key}.pub"}, status=None)
    assert (result.returncode == 0) == (changed == "nothing"), result.stderr
