"""What guards know of particular programs. To teach them another spelling, add it to a table here.

A key is a program, or a program with its subcommands. A value is a list of words, with spaces between. In the tables of
spellings, `-D=--delete,--force` reads "`-D` is another way to write `--delete --force`".
A program that is in no table still matches, by its words alone.
"""

# Programs that run the rest of their line, with those of their options that take a value. Any guard sees through them.
WRAPPERS = {
    "builtin": "",
    "caffeinate": "-t -w",
    "command": "",
    "corepack": "",
    "cross-env": "",
    "doas": "-u -C",
    "env": "-u -C --unset --chdir",
    "exec": "-a",
    "flock": "-w -E --timeout",
    "gtimeout": "-k -s --kill-after --signal",
    "ionice": "-c -n",
    "nice": "-n --adjustment",
    "nohup": "",
    "setsid": "",
    "stdbuf": "-i -o -e",
    "sudo": "-u -g -h -p -r -t -C -D -R -T -U --user --group --host --prompt --chdir",
    "time": "-f -o",
    "timeout": "-k -s --kill-after --signal",
    "watch": "-n --interval",
    "xargs": "-a -d -E -I -L -n -P -s",
    "xvfb-run": "-e -f -n -p -s -w",
}

_UV = (
    "--from --with -w --with-editable --with-requirements --python -p --package --extra --group --only-group "
    "--no-group --env-file --index --project --directory"
)
_CONTAINER = "-e --env --env-file -u --user -w --workdir -v --volume -p --publish --name --entrypoint --index"
# Commands that start a program in an environment of their own, with their options that take a value. Only a guard of
# several words sees through them.
RUNNERS = {
    "asdf exec": "",
    "aws-vault exec": "",
    "bun run": "",
    "bun x": "-p --package",
    "bundle exec": "",
    "bunx": "-p --package",
    "composer exec": "",
    "conda run": "-n --name -p --prefix --cwd",
    "coverage run": "--source --include --omit --rcfile --data-file",
    "devbox run": "-c --config",
    "direnv exec": "",
    "docker compose exec": _CONTAINER,
    "docker compose run": _CONTAINER,
    "docker exec": _CONTAINER,
    "doppler run": "-p --project -c --config",
    "dotenv": "-e -c -v -f",
    "dotenvx run": "-e --env -f --env-file",
    "fnm exec": "--using",
    "git submodule foreach": "",
    "go tool": "",
    "hatch run": "",
    "kubectl exec": "-c --container -n --namespace",
    "mamba run": "-n --name -p --prefix --cwd",
    "micromamba run": "-n --name -p --prefix --cwd",
    "mise exec": "-C --cd -j",
    "nix develop": "",
    "nix shell": "",
    "npm exec": "-p --package -w --workspace",
    "npx": "-p --package -w --workspace --prefix",
    "op run": "--env-file --account",
    "pdm run": "-p --project",
    "pipenv run": "",
    "pipx run": "--spec --python",
    "pixi run": "-e --environment --manifest-path",
    "pnpm dlx": "--package",
    "pnpm exec": "",
    "pnpm run": "",
    "pnpx": "--package",
    "podman compose exec": _CONTAINER,
    "podman compose run": _CONTAINER,
    "podman exec": _CONTAINER,
    "poetry run": "",
    "rtk": "",
    "rtk proxy": "",
    "rye run": "",
    "uv run": _UV,
    "uv tool run": _UV,
    "uvx": _UV,
    "volta run": "--node --npm --pnpm --yarn --env",
    "yarn dlx": "-p --package",
    "yarn exec": "",
    "yarn global": "",
    "yarn run": "",
    "yarn workspace": "",
}
# These take one word, such as a time or a container, before the command that they run.
ONE_WORD_FIRST = (
    *("timeout", "gtimeout", "direnv exec", "yarn workspace"),
    *("docker exec", "docker compose exec", "docker compose run"),
    *("podman exec", "podman compose exec", "podman compose run", "flock"),
)
# In these, other words may stand before the `--` that the command follows.
WORDS_BEFORE_THE_MARK = ("mise exec", "kubectl exec", "aws-vault exec")
# What these run has other files than the project's.
IN_A_CONTAINER = ("docker", "podman", "kubectl")

# After these comes another of the same program's subcommands.
RUN_THEMSELVES = ("yarn global", "yarn workspace")

# Programs whose name may end in a version, as `pip3.12` does. `base64` is no version of `base`.
VERSIONED = ("python", "pypy", "pip", "pytest", "node", "ruby", "gem", "bundle", "php", "perl", "lua", "go")
PROGRAM_SPELLINGS = {
    "apt-get": "apt",
    "docker-compose": "docker compose",
    "gmake": "make",
    "py": "python",
    "py.test": "pytest",
    "yarnpkg": "yarn",
}

# A guard that names one of these matches only where the word stands as the subcommand.
SUBCOMMANDS = {
    **dict.fromkeys(("asdf", "aws-vault", "fnm"), "exec"),
    **dict.fromkeys(("coverage", "devbox", "doppler", "dotenvx", "mamba", "micromamba", "op", "volta"), "run"),
    "apt": "autoremove install list purge remove search show update upgrade",
    "brew": "cleanup info install link list reinstall search services tap uninstall update upgrade",
    "bun": "add build create init install link outdated pm publish remove run test update upgrade x",
    "bundle": "add check clean config exec info install list lock outdated remove show update",
    "cargo": "add bench build check clean clippy doc fix fmt init install new publish remove run search test tree "
    "uninstall update yank",
    "composer": "dump-autoload exec install remove require run-script show update",
    "conda": "activate clean create env install list remove run search update",
    "direnv": "allow exec",
    "docker": "build builder buildx commit compose container cp exec image images inspect kill login logs network ps "
    "pull push restart rm rmi run start stop system tag volume",
    "docker buildx": "bake build ls prune",
    "docker compose": "build config down exec kill logs ps pull push restart rm run start stop up",
    "docker container": "exec inspect kill logs ls prune restart rm run start stop",
    "docker image": "build inspect ls prune pull push rm tag",
    "docker system": "df info prune",
    "docker volume": "create inspect ls prune rm",
    "gem": "build install list push search uninstall update yank",
    "gh": "api auth gist issue label pr release repo run search secret workflow",
    "gh issue": "close comment create delete edit list reopen view",
    "gh pr": "checkout checks close comment create diff edit list merge ready reopen review status view",
    "gh release": "create delete download edit list upload view",
    "gh repo": "archive clone create delete edit fork list view",
    "git": "add am apply archive bisect blame branch cat-file check-ignore checkout cherry-pick clean clone commit "
    "config describe diff fetch filter-branch filter-repo for-each-ref format-patch fsck gc grep init lfs log ls-files "
    "ls-remote ls-tree merge merge-base mv notes prune pull push rebase reflog remote reset restore rev-list rev-parse "
    "revert rm shortlog show show-ref stash status submodule subtree switch tag update-index update-ref worktree",
    "git remote": "add get-url prune remove rename set-url show update",
    "git stash": "apply branch clear drop list pop push show",
    "git submodule": "add deinit foreach init status sync update",
    "git worktree": "add list lock move prune remove repair unlock",
    "go": "build clean doc env fmt generate get install list mod run test tool version vet work",
    "go mod": "download edit graph init tidy vendor verify why",
    "hatch": "build env fmt publish run test version",
    "helm": "get history install lint list repo rollback status template uninstall upgrade",
    "kubectl": "annotate apply auth config cordon cp create delete describe diff drain edit exec explain get label "
    "logs patch port-forward replace rollout run scale set top",
    "mise": "activate config current doctor env exec install ls run settings tasks trust uninstall upgrade use which",
    "nix": "develop shell",
    "npm": "audit cache ci config dedupe deprecate dist-tag exec explain init install link login ls outdated pack "
    "prune publish rebuild run search uninstall unpublish update version view",
    "pdm": "add build install lock publish remove run sync update",
    "pip": "cache check config download freeze index install list show uninstall wheel",
    "pipenv": "install lock run shell sync uninstall update",
    "pipx": "inject install list run uninstall upgrade",
    "pixi": "add install remove run shell update",
    "pnpm": "add audit config create dedupe dlx exec import init install link list outdated pack patch prune publish "
    "rebuild remove run store unlink update view why",
    "podman": "compose exec",
    "podman compose": "exec run",
    "poetry": "add build check config env export init install lock publish remove run shell show sync update",
    "rtk": "proxy",
    "rye": "add lock remove run sync",
    "terraform": "apply destroy fmt import init output plan refresh show state taint validate workspace",
    "uv": "add build cache export init lock pip publish python remove run sync tool tree venv",
    "uv pip": "check compile freeze install list show sync uninstall",
    "uv tool": "install list run uninstall upgrade",
    "yarn": "add audit cache config create dedupe dlx exec global info init install link list npm outdated pack "
    "publish remove run set unlink up upgrade version why workspace workspaces",
}
# What is meant where no known subcommand stands: with no word there, and with some other word.
DEFAULT_SUBCOMMANDS = {"bundle": "install", "git stash": "push", "yarn": "install"}
RUN_ANY_OTHER_WORD = ("bun", "mise", "pnpm", "yarn")
SUBCOMMAND_SPELLINGS = {
    "brew": "rm=uninstall remove=uninstall ls=list up=update",
    "bun": "i=install a=add rm=remove uninstall=remove",
    "bundle": "i=install e=exec",
    "cargo": "b=build c=check d=doc r=run t=test rm=remove",
    "composer": "i=install u=update upgrade=update r=require rm=remove uninstall=remove run=run-script",
    "conda": "uninstall=remove upgrade=update",
    "docker container": "remove=rm list=ls",
    "docker image": "remove=rm list=ls",
    "docker volume": "remove=rm list=ls",
    "gem": "i=install",
    "gh issue": "new=create ls=list",
    "gh pr": "new=create ls=list co=checkout",
    "git": "stage=add",
    "git remote": "rm=remove",
    "git stash": "save=push",
    "helm": "delete=uninstall del=uninstall un=uninstall ls=list",
    "mise": "r=run x=exec i=install u=use up=upgrade list=ls",
    "npm": "i=install in=install add=install it=install install-test=install un=uninstall "
    "rm=uninstall r=uninstall remove=uninstall unlink=uninstall up=update u=update upgrade=update clean-install=ci "
    "ic=ci run-script=run t=run,test tst=run,test test=run,test start=run,start x=exec ln=link list=ls create=init "
    "info=view show=view v=view c=config rb=rebuild ddp=dedupe why=explain",
    "pnpm": "i=install rm=remove un=remove uninstall=remove up=update upgrade=update ls=list ln=link rb=rebuild "
    "run-script=run t=run,test tst=run,test",
}
# Whole commands that have a shorter name.
COMMAND_SPELLINGS = {
    **{f"docker container {verb}": f"docker {verb}" for verb in ("exec", "kill", "rm", "run", "start", "stop")},
    **{f"docker image {verb}": f"docker {verb}" for verb in ("build", "pull", "push", "tag")},
    "docker buildx build": "docker build",
    "docker image rm": "docker rmi",
}
# What a command also is once it is given a package.
WITH_A_PACKAGE = {"bun install": "bun add", "pnpm install": "pnpm add"}

_SAVE = "-D=--save-dev -E=--save-exact -O=--save-optional -P=--save-prod"
# A flag of a program holds for its subcommands too, except in those of FLAGS_BY_PLACE.
FLAG_SPELLINGS = {
    "apt": "-y=--yes --assume-yes=--yes -s=--dry-run --simulate=--dry-run",
    "bun": "-g=--global -d=--dev -D=--dev -f=--force -E=--exact",
    "cargo": "-r=--release -p=--package -F=--features --all=--workspace",
    "cargo publish": "-n=--dry-run",
    "chmod": "-R=--recursive",
    "chown": "-R=--recursive",
    "cp": "-r=--recursive -R=--recursive -f=--force -t=--target-directory",
    "docker compose": "-f=--file -p=--project-name",
    "docker compose down": "-v=--volumes",
    "docker compose up": "-d=--detach",
    "docker rm": "-f=--force -v=--volumes",
    "docker rmi": "-f=--force",
    "docker system prune": "-a=--all -f=--force",
    "gh pr merge": "-s=--squash -r=--rebase -m=--merge -d=--delete-branch",
    "git add": "-A=--all -f=--force -u=--update -p=--patch -n=--dry-run",
    "git branch": "-d=--delete -D=--delete,--force -f=--force -m=--move -M=--move,--force",
    "git checkout": "-f=--force -p=--patch",
    "git cherry-pick": "-n=--no-commit",
    "git clean": "-f=--force -n=--dry-run -e=--exclude",
    "git commit": "-a=--all -m=--message -n=--no-verify -s=--signoff -S=--gpg-sign -F=--file -uno=-u",
    "git config": "-f=--file",
    "git fetch": "-f=--force -p=--prune -t=--tags",
    "git merge": "-m=--message -s=--strategy -X=--strategy-option",
    "git mv": "-f=--force -n=--dry-run",
    "git pull": "-r=--rebase -f=--force",
    "git push": "-f=--force -d=--delete -u=--set-upstream -n=--dry-run -o=--push-option --branches=--all",
    "git rebase": "-i=--interactive -x=--exec -X=--strategy-option",
    "git restore": "-S=--staged -W=--worktree -s=--source",
    "git rm": "-f=--force -n=--dry-run",
    "git stash push": "-u=--include-untracked -a=--all -k=--keep-index -m=--message",
    "git switch": "-c=--create -C=--force-create -f=--force --discard-changes=--force -d=--detach",
    "git tag": "-d=--delete -f=--force -a=--annotate -s=--sign -m=--message",
    "git worktree remove": "-f=--force",
    "helm": "-n=--namespace",
    "kubectl": "-n=--namespace -A=--all-namespaces",
    "make": "-n=--dry-run --just-print=--dry-run -B=--always-make -C=--directory",
    "mv": "-f=--force -t=--target-directory",
    "npm": f"-g=--global --location=global=--global -f=--force -w=--workspace -S=--save -y=--yes {_SAVE}",
    "pip": "-r=--requirement -e=--editable -U=--upgrade -i=--index-url -t=--target -y=--yes",
    "pnpm": f"-g=--global -r=--recursive -F=--filter -C=--dir -w=--workspace-root {_SAVE}",
    "poetry": "-D=--dev -G=--group -C=--directory",
    "rm": "-r=--recursive -R=--recursive -f=--force",
    "rsync": "-n=--dry-run -a=--archive -r=--recursive",
    "sed": "-i=--in-place -e=--expression -f=--file",
    "uv": "-U=--upgrade -p=--python",
    "uv pip": "-r=--requirement --requirements=--requirement -e=--editable",
    "yarn": "-D=--dev -P=--peer -E=--exact",
}
# Flags that take a value, in their long form where they have one. A value is never read as a flag or a subcommand.
VALUE_FLAGS = {
    "bun": "--cwd --filter",
    "cargo": "--package --features --manifest-path --config -Z",
    "cp": "--target-directory",
    "docker": "--context -c --host -H --config",
    "docker compose": "--file --project-name --profile --env-file --project-directory",
    "docker run": f"{_CONTAINER} -h",
    "gh": "-R --repo --title --body -b -t",
    "git": "-C -c --git-dir --work-tree --namespace",
    "git checkout": "-b -B --orphan",
    "git clean": "--exclude",
    "git commit": "--message --file -C -c --author --date --fixup --trailer",
    "git log": "--grep --author -S -G",
    "git merge": "--message --strategy --strategy-option",
    "git push": "--push-option",
    "git rebase": "--exec --strategy-option --onto",
    "git restore": "--source",
    "git stash": "-m --message",
    "git stash push": "--message",
    "git tag": "--message",
    "go": "-C -run -tags -o",
    "helm": "--namespace --kube-context",
    "kubectl": "--namespace --context --cluster --kubeconfig",
    "make": "--directory -f",
    "mise": "-C --cd -E --env",
    "mv": "--target-directory",
    "npm": "--prefix --workspace --registry --loglevel --tag",
    "perl": "-e -E -M -I",
    "pip": "--requirement --editable --index-url --target --python --proxy",
    "pnpm": "--filter --dir",
    "poetry": "--directory --group --project -P",
    "rsync": "--exclude --include --exclude-from --filter -e",
    "sed": "--expression --file",
    "touch": "-r -t -d",
    "truncate": "-s --size -r",
    "uv": "--directory --project --python --cache-dir",
    "yarn": "--cwd",
}
# In these, a flag before a subcommand is another one than the same flag after it.
FLAGS_BY_PLACE = ("git", "docker")
# In these, `-race` is one flag and not four.
LONG_FLAGS_WITH_ONE_DASH = (
    *("go", "gofmt", "find", "terraform", "tofu", "java", "javac", "gcc", "clang", "ffmpeg", "openssl", "xcodebuild"),
    *("pwsh", "powershell"),
)
# How PowerShell's cmdlets start. Letter case means nothing in them, and `-Force` is one flag.
CMDLET_VERBS = ("add-", "clear-", "copy-", "get-", "invoke-", "move-", "new-", "out-", "remove-", "rename-", "set-")
# In these, `-h` does not ask for help.
H_IS_NOT_HELP = ("df", "du", "free", "ls", "sort", "shutdown", "halt", "chown", "chmod", "ln", "grep", "rsync", "tar")
