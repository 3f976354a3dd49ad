import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engram.guards import spellings
from engram.guards.actions import ToolAction
from engram.guards.commands import is_use_of, other_spellings
from engram.guards.guard import Guard
from engram.guards.tools import add_tool_call

PUSH = Guard({"guard_commands": ["git push --force"]})


def action_of(line, tool="Bash"):
    action = ToolAction()
    add_tool_call(action, tool, line if isinstance(line, dict) else {"command": line})
    return action


def stops(guarded, line, tool="Bash"):
    return any(is_use_of(guarded, command) for command in action_of(line, tool).commands)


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


# A guard, the lines that it stops, and those that it lets go. A bar parts the lines.
ACTS = [
    (
        "prisma db push",
        "npx prisma db push|npx -y prisma@5 db push|pnpm --filter web exec prisma db push|pnpm prisma db push"
        "|yarn prisma db push|bunx prisma db push|npm exec -- prisma db push|rtk npx prisma db push"
        "|dotenv -e .env -- prisma db push|docker compose exec -T web prisma db push|yarn workspace a prisma db push",
        "npx prisma db pull|npx prisma db push --help|prisma help db push|npx echo prisma db push|pnpm add prisma",
    ),
    (
        "alembic downgrade",
        "uv run --with x alembic downgrade -1|poetry run python -m alembic downgrade base|uvx alembic==1.2 downgrade"
        "|uv --directory api run alembic downgrade|mise exec python@3 -- alembic downgrade"
        "|conda run -n a alembic downgrade|uv run sh -c 'alembic downgrade -1'",
        "uv run alembic upgrade head|uv add alembic downgrade|uv run alembic downgrade -h",
    ),
    (
        "pytest",
        "pytest -x|python -m pytest|python3.12 -Bm pytest|.venv/bin/pytest|env A=1 py.test|py -3 -m pytest",
        "uv run pytest|uv run python -m pytest|poetry run pytest|pytest --help|python -c pytest|python a.py -m pytest",
    ),
    (
        "pip install",
        "python3 -m pip install x|pip3 install x|pip3.12 -q install x|uv run pip install x|PIP.EXE install x",
        "uv pip install x|pipx install x|pip show install|pip install --dry-run x|pip help install",
    ),
    ("python -m pip install", "pip install x|python3 -m pip install x", "python -m pip list"),
    ("python", "python3 a.py|python a.py --help|python -m pytest", "uv run python a.py|python --help|pythonic"),
    ("python2", "python2.7 a.py", "python a.py|python3 a.py"),
    ("base", "base", "base64 x"),
    ("python manage.py flush", "python3 ./manage.py flush|uv run python manage.py flush", "python manage.py check"),
    (
        "npm install",
        "npm i zod|npm add zod|npm --prefix web install|npm --loglevel warn i|npm.cmd install|npm --unknown on i",
        "npm help install|npm run install|npm view install|npm install --dry-run|npm install -h|npm ci|pnpm install",
    ),
    ("npm i -g", "npm install --global x|npm -g add x|npm i --location=global x", "npm install x"),
    ("npm test", "npm t|npm run test|npm run-script test -- -u", "npm run build|npm install test"),
    ("pnpm run build", "pnpm build|pnpm -r build|pnpm --filter web run build", "pnpm add build"),
    ("yarn install", "yarn|yarn --frozen-lockfile", "yarn test|yarn --version"),
    ("yarn add", "yarn global add x|yarn workspace web add x", "yarn workspace add test"),
    ("pnpm add", "pnpm install zod|pnpm -F web add zod", "pnpm install"),
    ("docker-compose", "docker-compose up", "docker compose up"),
    ("terraform apply -auto-approve", "terraform -chdir=a apply --auto-approve", "terraform apply"),
    ("git add .", "git add ./|git stage -- .", "git add .github"),
    ("sudo npm install", "sudo -E npm i x", "npm install|sudo npm help install"),
    ("uv run pytest", "uv run -q python -m pytest", "pytest|poetry run pytest"),
    ("HUSKY=0 git commit", "HUSKY=0 git commit -m x", "git commit -m x"),
    (
        "git push --force",
        "git push -f|git push -uf origin a|git push origin +main|git -c a=b push -f|rtk git push -f",
        "git push -nf|git push -f --dry-run|git push -o -f|git stash push --force",
    ),
    (
        "git push",
        "git --no-pager push|git -C push push",
        "git stash push|git log --grep push|git help push|git push -h",
    ),
    ("git push origin main", "git push -u origin HEAD:main", "git push origin main:other"),
    ("git clean", "git clean -xdf", "git clean --dry-run|git clean -ndx|git commit -m clean"),
    ("git clean -n", "git clean --dry-run", "git clean -f"),
    ("git commit --no-verify", "git commit -nm x|git commit -m x -n", "git commit -m -n|git commit -mnew|git log -n 1"),
    ("git commit", "git commit -m --help|git commit -m '--dry-run'|git commit -n", "git commit --dry-run"),
    ("git --no-verify", "git push --no-verify|git commit -n", "git push -n"),
    ("git branch -D", "git branch --delete --force a|git branch -df a", "git branch -d a"),
    ("git stash push", "git stash|git stash -u|git stash -m drop|git stash save x", "git stash pop|git stash list"),
    ("git checkout --", "git checkout -- a", "git checkout a"),
    ("rm -rf", "rm -r -f x|rm -fr x|rm -Rfv x|rm x --force --recursive", "rm -r x|rm -f x|rm -- -rf"),
    ("go test -v", "go test ./... -v|go1.22 test -v", "go test -vet=off|go help test -v"),
    ("kubectl production", "kubectl -n production get pods|kubectl get pods --context=production", "kubectl get pods"),
    ("kubectl delete -n prod", "kubectl --namespace=prod delete pod a", "kubectl delete -n test prod"),
    ("kubectl delete", "kubectl delete a --dry-run=none", "kubectl delete a --dry-run=client|kubectl get delete"),
    ("docker compose down -v", "docker-compose -f a.yml down --volumes", "docker compose down|docker compose up -v"),
    (
        "npm ci",
        "bash -euo pipefail -c 'npm ci'|volta run --node 22 npm ci|fnm exec --using=22 npm ci|asdf exec npm ci"
        "|nix develop .#web -c npm ci|devbox run npm ci|op run -- npm ci|doppler run -c dev -- npm ci|flock a npm ci"
        "|xvfb-run -a npm ci|ionice -c 3 npm ci|micromamba run -n a npm ci|podman compose exec web npm ci"
        "|kubectl exec -it web -c a -- npm ci|aws-vault exec dev -- npm ci|dotenvx run -- npm ci|P=npm; $P ci",
        "nix shell npm ci|volta install npm ci|P=npm; P=pnpm; $P ci|P=npm; $PM ci|P=npm; '$P' ci|P=npm a; $P ci",
    ),
    ("pytest -x", "coverage run -m pytest -x|python -m coverage run --source a -m pytest -x", "coverage run pytest"),
    (
        "deploy.sh live",
        "sh -e deploy.sh live|bash -euo pipefail deploy.sh live|. deploy.sh live",
        "sh -nv deploy.sh live",
    ),
    ("git commit -n", "git commit -n -uno", "git commit -uno"),
    ("psql production", "psql -h db production", "psql production --help"),
]


@pytest.mark.parametrize(("guarded", "stopped", "passed"), ACTS, ids=[act[0] for act in ACTS])
def test_a_guard_means_the_act_however_it_is_written(guarded, stopped, passed):
    assert [line for line in stopped.split("|") if not stops(guarded, line)] == []
    assert [line for line in passed.split("|") if stops(guarded, line)] == []


def test_a_command_that_must_be_run_counts_behind_a_runner():
    [command] = action_of("uv run pytest -q").commands
    assert is_use_of("pytest", command, through_runners=True)


def test_each_spelling_that_a_preview_lists_is_stopped():
    assert other_spellings("git push --force") == ["git push -f"]
    assert "npm i" in other_spellings("npm install") and "python -m pip install" in other_spellings("pip install")
    guards = [act[0] for act in ACTS]
    for table in (spellings.FLAG_SPELLINGS, spellings.SUBCOMMAND_SPELLINGS):
        for command, pairs in table.items():
            guards += [f"{command} {pair.rpartition('=')[0]}" for pair in pairs.split()]
    for guarded in guards:
        assert [line for line in [guarded, *other_spellings(guarded)] if not stops(guarded, line)] == [], guarded


def test_each_command_has_the_folder_in_which_it_runs():
    line = "a; cd web; b; pushd /opt; c; popd; git -C ../api status; cd ~/x; d; cd -; e"
    folders = [
        command.folder for command in action_of(line).commands if command.words[0] not in ("cd", "pushd", "popd")
    ]
    assert folders == ["", "web", "/opt", "web/../api", "~/x", "web"]


@pytest.mark.parametrize(
    ("line", "is_stopped"),
    [
        ("npm.cmd install", True),
        ("NPM install", True),
        ("& 'C:\\Program Files\\nodejs\\npm.cmd' i zod", True),
        ("cd .\\web\\; npm `\n  install", True),
        ("if (Test-Path a) { npm install }", True),
        ("$log = npm install 2>&1", True),
        ("Start-Process npm -ArgumentList 'install','zod' -Wait", True),
        ("Invoke-Expression 'npm install'", True),
        ('cmd /c "npm install"', True),
        ('Write-Host "done: $(npm install)"', True),
        ('Write-Host "use `"pnpm`"; npm install is wrong"', False),
        ('Write-Host "`npm install`"', False),
        ("'npm install'", False),
        ("<#\nnpm install\n#>", False),
        ("git commit -m @'\nIt's wrong:\nnpm install\n'@", False),
    ],
)
def test_powershell_is_read_as_powershell(line, is_stopped):
    assert stops("npm install", line, "PowerShell") is is_stopped


@pytest.mark.parametrize(
    ("line", "edited"),
    [
        ("Remove-Item vendor\\x, b -Recurse -ErrorAction Stop", {"vendor/x": "", "b": ""}),
        ("Set-Location web; del -LiteralPath .\\a; rm b -WhatIf", {"web/./a": ""}),
        ("Set-Content -Value 'it''s' -Path a; Add-Content b two", {"a": "it's", "b": "two"}),
        ("@'\none\n'@ | Out-File a -Encoding utf8; 'two' >> b\\c; dir 2> $null", {"a": "one", "b/c": "two"}),
        ("Copy-Item a -Destination b; Move-Item c d; Rename-Item e\\f g", dict.fromkeys([*"bcd", "e/f", "e/g"], "")),
        ("New-Item -ItemType File -Path a -Name b; gci c | Remove-Item; Get-Content d", {"a/b": "", "c": ""}),
    ],
)
def test_a_line_of_powershell_shows_what_it_writes(line, edited):
    assert {edit.path: edit.new for edit in action_of(line, "PowerShell").edits} == edited


def test_powershell_is_known_by_its_cmdlets_and_by_its_program():
    for line in ("Remove-Item -Rec -Force a\\b", "pwsh -NoProfile -Command 'rm -r -fo a\\b'", "cmd /c 'rd /s /q a\\b'"):
        assert stops("rm -rf", line) and [edit.path for edit in action_of(line).edits] == ["a/b"]
    assert stops("Remove-Item -Recurse", "remove-item x -Recurse", "PowerShell")


@pytest.mark.parametrize(
    ("tool", "arguments", "commands", "edited"),
    [
        ("send_to_terminal", {"id": "1", "command": "npm i"}, ["npm i"], {}),
        ("write_stdin", {"chars": "npm i\n"}, ["npm i"], {}),
        ("create_and_run_task", {"task": {"command": "npm", "args": ["i"]}}, ["npm i"], {}),
        ("mcp__box__execute", {"commands": ["ls", "npm i"]}, ["ls", "npm i"], {}),
        ("mcp__git__git_push", {"remote": "origin", "force": True}, ["git push --force origin"], {}),
        ("mcp__fs__write_file", {"path": "a", "content": "x"}, [], {"a": "x"}),
        ("mcp__fs__edit_file", {"path": "a", "edits": [{"oldText": "x", "newText": "y"}]}, [], {"a": "y"}),
        ("mcp_fs_move_file", {"source": "a", "destination": "b"}, [], {"a": "", "b": ""}),
        ("mcp__fs__read_file", {"path": "a"}, [], {}),
        ("Grep", {"pattern": "npm i", "path": "a"}, [], {}),
        ("Task", {"prompt": "npm i"}, [], {}),
        ("mcp__forge__create_issue", {"title": "npm i", "body": "npm i"}, [], {}),
        ("mcp__engram__memory_propose", {"content": "x", "paths": ["a"]}, [], {}),
    ],
)
def test_a_tool_that_is_not_known_does_what_its_input_shows(tool, arguments, commands, edited):
    action = action_of(arguments, tool)
    assert [command.text for command in action.commands] == commands
    assert {edit.path: edit.new for edit in action.edits} == edited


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
        ("git -C web checkout main -- a; git restore -s HEAD~ b; git stash -- c", {"web/a": "", "b": "", "c": ""}),
        ("git restore --staged a; git rm --cached b; git rm -n c; git checkout -b d; git diff -- e", {}),
        ("git apply <<'END'\n--- a/x\n+++ b/x\n@@ -1 +1 @@\n-one\n+two\nEND", {"x": "two"}),
        ("perl -pi -e s/a/b/ a; dd if=x of=b; find c -delete; npx rimraf d", dict.fromkeys("abcd", "")),
        ('D=db; rm $D/a "${D}b"; for f in c/*; do rm "$f"; done', dict.fromkeys(["db/a", "dbb", "c/*"], "")),
        ("find a -name '*.go' -exec perl -0777pi -e s/x/y/ {} +", {"a/*.go": ""}),
        ("find a -name '*.bak' -delete; find b ! -name c -delete; find d -exec sed p {} +", {"a/*.bak": "", "b": ""}),
        ("curl -o a x; wget -O - x; echo y | sponge b; rsync -a x/ c --exclude d", {"a": "", "b": "y", "c": ""}),
        ("find a -exec cp {} b ';' -print", {"b": ""}),
        ("podman exec web rm a; kubectl exec web -- rm a", {}),
        ("docker exec web rm a; ls > /dev/null; rm ''", {}),
    ],
)
def test_a_shell_line_shows_what_it_writes(line, edited):
    assert {edit.path: edit.new for edit in action_of(line).edits} == edited


def test_text_counts_only_where_the_rule_applies_and_only_if_there_is_more_of_it():
    guard = Guard({"guard_text": ["print("], "applies_to": ["src/**", "!src/cli.py"], "guard_paths": "*.lock"})
    assert guard.added("print(1)\nprint(2)", "print(1)") == "`print(`" and not guard.added("print(2)", "print(1)")
    assert guard.watches("src/a.py") and not guard.watches("src/cli.py") and not guard.watches("tests/a.py")


def test_a_value_that_does_not_fit_is_ignored():
    assert not Guard({"guard_commands": {"a": "b"}, "guard_text": [" ", 3], "guard_paths": None})
    assert not Guard({"guard_commands": ["ls"], "guard_action": "Block"}).blocks


PIECES = [*"()<>|&;'\"`$\\#=\n -", "<<", "$(", "sh -c ", "sudo ", "env ", "sed -i", "eval ", "cd ", "case ", "a"]
PIECES += ["{", "@'\n", ",", "git ", "npx ", "python -m", "rm ", "cp ", "iex ", "ren ", "start ", "-Name ", "mise x "]


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_any_line_is_read_to_its_end_and_hides_no_command_before_it(line):
    for tool in ("Bash", "PowerShell"):
        assert PUSH.command_among(action_of("git push --force\n" + line, tool).commands)
    stops(line, line)
    other_spellings(line)


@pytest.mark.parametrize("piece", ["$(", "( ", "eval ", "sudo ", "cat <<a\n$(", "echo a |", "find -exec ", "npx "])
@pytest.mark.parametrize("tool", ["Bash", "PowerShell"])
def test_deep_nesting_is_no_failure(piece, tool):
    assert PUSH.command_among(action_of("git push --force\n" + piece * 2000, tool).commands)
