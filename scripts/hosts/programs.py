"""How each agent host is run against the stand-in, headless and in a terminal, and what its own tools are called.

A host gets a scratch HOME, a dummy key and none of this process's environment. Telemetry and updates are off.
It trusts the project, as a person would have told it to, but is granted no more than the check needs.
"""

import json
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from stand_in import Call


class Program(ABC):
    # The name that `engram link` takes, which is also the command's.
    name: str
    title: str
    package: str
    # The words that make a headless run go on with the latest chat.
    resume: tuple[str, ...] = ("--continue",)
    # Enough to make it compact the chat, and not so many that it gives up.
    full_context = 190_000

    def __init__(self, home: Path, project: Path, url: str) -> None:
        self.home, self.project, self.url = home, project, url
        self.keeps_settings = False

    def environment(self, path: str) -> dict[str, str]:
        """Writes the user's settings, and returns every variable that the host is to have."""
        shared = {"HOME": str(self.home), "PATH": path, "LANG": "C.UTF-8", "TERM": "dumb", "DO_NOT_TRACK": "1"}
        proxy = {"HTTPS_PROXY": self.url, "HTTP_PROXY": self.url, "NO_PROXY": "127.0.0.1,localhost"}
        return shared | proxy | self.configure()

    def write(self, relative: str, settings: str | dict[str, Any]) -> None:
        file = self.home / relative
        file.parent.mkdir(parents=True, exist_ok=True)
        # A link for the user has its entries in the same files.
        if not (self.keeps_settings and file.exists()):
            file.write_text(settings if isinstance(settings, str) else json.dumps(settings))

    @abstractmethod
    def configure(self) -> dict[str, str]: ...

    @abstractmethod
    def command(self, prompt: str) -> list[str]: ...

    def resumed(self, prompt: str) -> list[str]:
        return [*self.command(prompt), *self.resume]

    def interactive(self, prompt: str) -> list[str] | None:
        """Returns the command for a chat in a terminal, or None if the host cannot show Engram's question."""
        return None

    @abstractmethod
    def read(self, path: str) -> Call: ...

    @abstractmethod
    def shell(self, line: str) -> Call: ...

    @abstractmethod
    def create(self, path: str, text: str) -> Call: ...

    @abstractmethod
    def delegate(self, task: str) -> list[Call]: ...

    @abstractmethod
    def memory_tool(self, tool: str, **arguments: Any) -> Call: ...


class Claude(Program):
    name, title, package = "claude", "Claude Code", "@anthropic-ai/claude-code"
    full_context = 980_000

    def configure(self) -> dict[str, str]:
        trusted = {"hasTrustDialogAccepted": True, "enabledMcpjsonServers": ["engram"]}
        answered = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["dummy"]}}
        self.write(".claude.json", {**answered, "projects": {str(self.project): trusted}})
        return {
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_AUTOUPDATER": "1",
        }

    def command(self, prompt: str) -> list[str]:
        return [*self.interactive(prompt), "-p"]

    def interactive(self, prompt: str) -> list[str]:
        return ["claude", prompt, "--allowedTools", "Bash,Write", "--permission-mode", "default"]

    def read(self, path: str) -> Call:
        return Call("Read", {"file_path": str(self.project / path)})

    def shell(self, line: str) -> Call:
        return Call("Bash", {"command": line})

    def create(self, path: str, text: str) -> Call:
        return Call("Write", {"file_path": str(self.project / path), "content": text})

    def delegate(self, task: str) -> list[Call]:
        return [Call("Agent", {"description": "Help", "prompt": task, "subagent_type": "general-purpose"})]

    def memory_tool(self, tool: str, **arguments: Any) -> Call:
        return Call(f"mcp__engram__{tool}", arguments)


class Codex(Program):
    name, title, package = "codex", "Codex", "@openai/codex"
    full_context = 260_000

    def configure(self) -> dict[str, str]:
        settings = f"""
            model = "gpt-5.5"
            model_provider = "stand_in"
            check_for_update_on_startup = false
            analytics.enabled = false
            feedback.enabled = false
            features = {{ apps = false, plugins = false, daemon_auto_start = false, daemon_updates = false }}
            model_providers.stand_in = {{ name = "Stand-in", base_url = "{self.url}/v1", env_key = "OPENAI_API_KEY" }}
            projects.{json.dumps(str(self.project))}.trust_level = "trusted"
        """
        self.write(".codex/config.toml", settings)
        return {"OPENAI_API_KEY": "dummy"}

    def command(self, prompt: str) -> list[str]:
        # A person trusts the hooks in `/hooks`, for which a headless run has this flag.
        return ["codex", "exec", "--sandbox", "workspace-write", "--dangerously-bypass-hook-trust", prompt]

    def resumed(self, prompt: str) -> list[str]:
        return [*self.command("resume"), "--last", prompt]

    def interactive(self, prompt: str) -> list[str]:
        # With its sandbox no agent could commit, and the check would prove nothing about Engram.
        options = ["--sandbox", "danger-full-access", "--dangerously-bypass-hook-trust"]
        # For a model that it knows, it first offers a newer one.
        return ["codex", "--model", "stand-in", *options, prompt]

    def read(self, path: str) -> Call:
        return self.shell(f"cat {path}")

    def shell(self, line: str) -> Call:
        return Call("exec_command", {"cmd": line, "login": False})

    def create(self, path: str, text: str) -> Call:
        return Call("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+{text}\n*** End Patch\n")

    def delegate(self, task: str) -> list[Call]:
        # It does not wait for a subagent, and the chat must not end before that has begun.
        return [Call("spawn_agent", {"message": task}, "multi_agent_v1"), self.shell("sleep 5")]

    def memory_tool(self, tool: str, **arguments: Any) -> Call:
        return Call(tool, arguments, "mcp__engram")


class Gemini(Program):
    name, title, package = "gemini", "Gemini CLI", "@google/gemini-cli"
    resume = ("--resume", "latest")
    full_context = 600_000

    def configure(self) -> dict[str, str]:
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
        }
        self.write(".gemini/settings.json", settings)
        self.write(".gemini/trustedFolders.json", {str(self.project): "TRUST_FOLDER"})
        granted = ["run_shell_command", "write_file", "mcp_engram_memory_propose"]
        rule = f'[[rule]]\ntoolName = {json.dumps(granted)}\ndecision = "allow"\npriority = 100\n'
        self.write(".gemini/policies/granted.toml", rule)
        return {"GEMINI_API_KEY": "dummy", "GOOGLE_GEMINI_BASE_URL": self.url}

    def command(self, prompt: str) -> list[str]:
        return ["gemini", "--model", "gemini-2.5-pro", "--prompt", prompt]

    def interactive(self, prompt: str) -> list[str]:
        return ["gemini", "--model", "gemini-2.5-pro", "--prompt-interactive", prompt]

    def read(self, path: str) -> Call:
        return Call("read_file", {"file_path": path})

    def shell(self, line: str) -> Call:
        return Call("run_shell_command", {"command": line})

    def create(self, path: str, text: str) -> Call:
        return Call("write_file", {"file_path": path, "content": text})

    def delegate(self, task: str) -> list[Call]:
        return [Call("invoke_agent", {"agent_name": "generalist", "prompt": task})]

    def memory_tool(self, tool: str, **arguments: Any) -> Call:
        return Call(f"mcp_engram_{tool}", arguments)


class OpenCode(Program):
    name, title, package = "opencode", "OpenCode", "opencode-ai"

    def configure(self) -> dict[str, str]:
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.url}/v1", "apiKey": "dummy"},
            "models": {"model": {"limit": {"context": 200_000, "output": 32_000}}},
        }
        settings = {"provider": {"stand-in": provider}, "model": "stand-in/model", "autoupdate": False}
        self.write(".config/opencode/opencode.json", {**settings, "share": "disabled"})
        switches = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
        # It tries to install the types for plugins, which Engram's does not need.
        return {f"OPENCODE_DISABLE_{switch}": "1" for switch in switches} | {"npm_config_offline": "true"}

    def command(self, prompt: str) -> list[str]:
        return ["opencode", "run", "--title", "Check", prompt]

    def read(self, path: str) -> Call:
        return Call("read", {"filePath": str(self.project / path)})

    def shell(self, line: str) -> Call:
        return Call("bash", {"command": line, "description": "Run it"})

    def create(self, path: str, text: str) -> Call:
        return Call("write", {"filePath": str(self.project / path), "content": text})

    def delegate(self, task: str) -> list[Call]:
        return [Call("task", {"description": "Help", "prompt": task, "subagent_type": "general"})]

    def memory_tool(self, tool: str, **arguments: Any) -> Call:
        return Call(f"engram_{tool}", arguments)


class Copilot(Program):
    name, title, package = "copilot", "Copilot CLI", "@github/copilot"
    granted = tuple(f"--allow-tool={tool}" for tool in ("shell", "write", "engram(memory_propose)"))

    def configure(self) -> dict[str, str]:
        self.write(".copilot/config.json", {"trustedFolders": [str(self.project)]})
        return {
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_PROVIDER_BASE_URL": f"{self.url}/v1",
            "COPILOT_PROVIDER_API_KEY": "dummy",
            "COPILOT_PROVIDER_MAX_PROMPT_TOKENS": "195000",
            "COPILOT_MODEL": "stand-in",
        }

    def command(self, prompt: str) -> list[str]:
        return ["copilot", "--prompt", prompt, *self.granted]

    def interactive(self, prompt: str) -> list[str]:
        return ["copilot", "--interactive", prompt, *self.granted]

    def read(self, path: str) -> Call:
        return Call("view", {"path": str(self.project / path)})

    def shell(self, line: str) -> Call:
        return Call("bash", {"command": line, "description": "Run it"})

    def create(self, path: str, text: str) -> Call:
        return Call("create", {"path": str(self.project / path), "file_text": text})

    def delegate(self, task: str) -> list[Call]:
        return [Call("task", {"name": "help", "description": "Help", "prompt": task, "agent_type": "explore"})]

    def memory_tool(self, tool: str, **arguments: Any) -> Call:
        return Call(f"engram-{tool}", arguments)


PROGRAMS: dict[str, type[Program]] = {program.name: program for program in (Claude, Codex, Gemini, OpenCode, Copilot)}
