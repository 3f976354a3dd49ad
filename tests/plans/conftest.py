"""A proposer that is a real program with a set answer, and chats as Claude Code leaves them."""

import json
import re
import shlex

import pytest


class Program:
    """Prints its answer, and notes what it was given in files beside it."""

    def __init__(self, folder):
        self.folder = folder
        self.command = shlex.join(["sh", str(folder / "propose.sh")])
        self.answer()

    def answer(self, *lines, then=""):
        printed = (line if isinstance(line, str) else json.dumps(line) for line in lines)
        (self.folder / "answer").write_text("".join(f"{line}\n" for line in printed))
        here = shlex.quote(str(self.folder))
        script = f'cat >>{here}/input; echo "$ENGRAM_HOOKS:$(ls -A)" >>{here}/calls; cat {here}/answer; {then}'
        (self.folder / "propose.sh").write_text(script)

    @property
    def calls(self):
        """For each run: the value of ENGRAM_HOOKS, a colon, and what its folder held."""
        file = self.folder / "calls"
        return file.read_text().split() if file.exists() else []

    @property
    def input(self):
        return (self.folder / "input").read_text()


@pytest.fixture
def program(tmp_path_factory):
    return Program(tmp_path_factory.mktemp("proposer"))


@pytest.fixture
def chat(project, approver):
    """Adds turns, each a speaker and a text, to a chat of the project. Returns its file."""
    folder = approver.home / ".claude" / "projects" / re.sub("[^A-Za-z0-9]", "-", str(project.path))
    folder.mkdir(parents=True)

    def add(*turns, time="2020-01-01T00:00:00Z"):
        with (folder / "chat.jsonl").open("a") as file:
            for speaker, text in turns:
                role = "assistant" if speaker == "assistant" else "user"
                block = {"type": "text", "text": text}
                if speaker == "tool":
                    block = {"type": "tool_result", "tool_use_id": "t1", "content": text}
                header = {"type": role, "sessionId": "abcd1234", "cwd": str(project.path), "timestamp": time}
                print(json.dumps({**header, "message": {"role": role, "content": [block]}}), file=file)
        return folder / "chat.jsonl"

    return add
