import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engram.guards.actions import ToolAction
from engram.guards.guard import Guard

PUSH = Guard({"guard_commands": ["git push --force"]})


def action_of(line):
    action = ToolAction()
    action.add_shell_line(line)
    return action


@pytest.mark.parametrize(
    "line",
    [
        "git push --force",
        "cd api && git push origin main --force",
        "false || git -C api push --force; ls",
        "yes | git push --force 2>&1 | tail -3",
        "sleep 1 & git push --force>log",
        "(cd api; (git push --force))",
        "{ git push --force; }",
        'echo "done: $(git push --force)"',
        "echo `git push --force`",
        "diff <(git push --force) old",
        "A=1 B='two words' git push --force",
        "sudo -Eu deploy -- env -u HOME A=1 /usr/bin/git push --force",
        "env -S 'git push --force'",
        "timeout -s KILL 30 nice -n 5 nohup git push --force",
        "ls | xargs -n 1 git push --force",
        "find . -name .git -execdir git push --force \\;",
        "sh -c 'git push --force'",
        "sudo bash -o pipefail -lc \"cd api && sh -c 'git push --force'\"",
        "eval 'git push' --force",
        "bash <<'END'\ngit push --force\nEND",
        "cat <<END | sh\ngit push --force\nEND",
        "echo 'git push --force' | bash",
        "cat <<END\n$(git push --force)\nEND",
        "cat <<-END > notes\n\tit's text\n\tEND\ngit push --force",
        "ls # it's a comment\r\ngit push \\\n  --force\r\n",
        "if true; then git push --force; fi",
        "for r in a b; do git push $r --force; done",
        "x=$(case $1 in a) git push --force;; esac)",
        "ship() { git push --force; }",
        "echo $((1 << 2))\n! 'git' pu\"sh\" \\--force",
        "git.exe push --force",
    ],
)
def test_a_guard_sees_its_command_wherever_a_shell_would_run_it(line):
    assert PUSH.command_among(action_of(line).commands) == "git push --force"


@pytest.mark.parametrize(
    "line",
    [
        "git push --force-with-lease",
        "git --force push",
        'echo "git push --force"',
        "echo git push --force",
        "echo '$(git push --force)' \"\\`git push --force\\`\"",
        "git push; rm --force x",
        "git push # --force",
        "git commit -m 'never git push --force'",
        "git commit -m \"$(cat <<'END'\nDon't (ever):\ngit push --force\nEND\n)\"",
        "cat > notes.md <<END\ngit push --force\nEND",
        "cat <<'END'\n`git push --force`\nEND",
        "bash deploy.sh <<END\ngit push --force\nEND",
        "words=(git push --force)",
        "command -v git push --force",
        "GIT=/usr/bin/git make push --force",
        "legit push --force",
    ],
)
def test_a_guard_passes_over_mere_mentions(line):
    assert PUSH.command_among(action_of(line).commands) is None


def test_a_wrapper_can_be_guarded_and_engram_cannot():
    guard = Guard({"guard_commands": ["sudo", "engram save", "python", "git commit -m 'work in progress'"]})
    assert guard.command_among(action_of("sudo ls").commands) == "sudo"
    assert guard.command_among(action_of('git commit -am x -m "work in progress"').commands)
    assert guard.command_among(action_of("sudo engram save x; python -m engram review").commands) is None


@pytest.mark.parametrize(
    ("line", "edited"),
    [
        ("echo a > x 2>&1; echo b >> y", {"x": "a", "y": "b"}),
        ("cd web && cat > a.js <<'END'\none\nEND", {"web/a.js": "one"}),
        ("(cd web; touch a); printf 'b' | sudo tee -a c", {"web/a": "", "c": "b"}),
        ("sed -i 's/a/b/' x; sed -i '' -e s/a/b/ y; sed -n 1p z", {"x": "", "y": ""}),
        ("cp a b; git mv c d; rm -rf e", dict.fromkeys("bcde", "")),
        ("apply_patch <<'END'\n*** Begin Patch\n*** Update File: a\n@@\n-x\n+y\n*** End Patch\nEND", {"a": "y"}),
        ("grep -i '>' a < b", {}),
    ],
)
def test_a_shell_line_shows_what_it_writes(line, edited):
    assert {edit.path: edit.new for edit in action_of(line).edits} == edited


def test_text_counts_only_where_the_rule_applies_and_only_if_there_is_more_of_it():
    guard = Guard({"guard_text": ["print("], "applies_to": ["src/**", "!src/cli.py"], "guard_paths": "*.lock"})
    assert guard.text_added("src/a.py", "print(1)\nprint(2)", "print(1)") == "print("
    assert guard.text_added("src/a.py", "print(2)", "print(1)") is None
    assert guard.text_added("src/cli.py", "print(1)") is guard.text_added("tests/a.py", "print(1)") is None
    assert guard.protects("web/yarn.lock") and not guard.protects("src/a.py")


def test_a_value_that_does_not_fit_is_ignored():
    assert not Guard({"guard_commands": {"a": "b"}, "guard_text": [" ", 3], "guard_paths": None})
    assert not Guard({"guard_commands": ["ls"], "guard_action": "Block"}).blocks


PIECES = [*"()<>|&;'\"`$\\#=\n -", "<<", "$(", "sh -c ", "sudo ", "env ", "sed -i", "eval ", "cd ", "case ", "a"]


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_any_line_is_read_to_its_end_and_hides_no_command_before_it(line):
    assert PUSH.command_among(action_of("git push --force\n" + line).commands)


@pytest.mark.parametrize("piece", ["$(", "( ", "eval ", "sudo ", "cat <<a\n$(", "echo a |", "find -exec "])
def test_deep_nesting_is_no_failure(piece):
    assert PUSH.command_among(action_of("git push --force\n" + piece * 2000).commands)
