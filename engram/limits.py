"""The stated limits. Input past one is refused before any real work is done on it."""

NOTE_BYTES = 16 * 1024 * 1024
MEMORY_BYTES = 256 * 1024
POLICY_BYTES = 4 * 1024 * 1024
BATCH_FILE_BYTES = 256 * 1024 * 1024
# One JSON document, as older Gemini CLI versions wrote. Transcripts in lines are streamed, and have no limit.
CHAT_DOCUMENT_BYTES = 64 * 1024 * 1024
# A settings or guidance file that `link` edits.
HOST_FILE_BYTES = 256 * 1024
# Claude Code keeps a user's MCP servers in .claude.json, with its notes on every project that it has opened.
HOST_STATE_BYTES = 16 * 1024 * 1024
# How many of a project's newest chats are read, and the most that `learn` gives a proposer.
RECENT_CHATS = 100
DIGEST_BYTES = 244 * 1024
ID_BYTES = 200
BATCH_CANDIDATES = 100_000
QUERY_CHARACTERS = 10_000
YAML_DEPTH = 16
