import { execFile } from "node:child_process"
import { randomUUID } from "node:crypto"

const IDENTITY = "<identity>"
const TOOLS = ["read", "bash", "edit", "multiedit", "write", "patch", "apply_patch"]
// These run and edit nothing. Any other tool, such as an MCP server's, is checked before it is called.
const HARMLESS = ["glob", "grep", "list", "skill", "task", "question", "todoread", "todowrite", "webfetch", "websearch"]

export const Engram = async ({ client, directory }) => {
  const begun = new Set()
  const parents = new Map()
  // The agent and model of each turn that is under way. A turn that fails or is broken off is taken out.
  const turns = new Map()

  // Where Engram is missing, too old or too slow, the answer is empty and the chat goes on.
  const run = (event, payload) =>
    new Promise((resolve) => {
      const words = ["hook", event, "--host", "opencode", "--identity", IDENTITY]
      const child = execFile("engram", words, { timeout: 10000 }, (_error, output) => {
        try {
          resolve(JSON.parse(output) ?? {})
        } catch {
          resolve({})
        }
      })
      child.stdin?.on("error", () => {})
      child.stdin?.end(JSON.stringify(payload))
    }).catch(() => ({}))

  // A subagent has a session of its own, whose parent is the person's.
  const parentOf = async (session) => {
    if (!parents.has(session)) {
      const found = await client.session.get({ path: { id: session } })
      parents.set(session, found.data?.parentID)
    }
    return parents.get(session)
  }

  const ask = async (event, session, fields = {}) => {
    const parent = await parentOf(session)
    const who = parent ? { session_id: parent, agent_id: session } : { session_id: session }
    const answer = await run(event, { ...who, cwd: directory, ...fields })
    if (answer.notice) client.tui.showToast({ body: { message: answer.notice, variant: "info" } }).catch(() => {})
    return answer
  }

  const endTurn = async (session) => {
    const turn = turns.get(session)
    turns.delete(session)
    const { reason } = await ask("turn-end", session, { status: turn ? "completed" : "aborted" })
    if (!reason) return
    const body = { ...turn, parts: [{ type: "text", text: reason }] }
    await client.session.promptAsync({ path: { id: session }, body }).catch(() => {})
  }

  return {
    "chat.message": async ({ sessionID }, { message, parts }) => {
      turns.set(sessionID, { agent: message.agent, model: message.model })
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic)
      const answers = []
      if (!begun.has(sessionID)) {
        begun.add(sessionID)
        answers.push(await ask((await parentOf(sessionID)) ? "subagent-start" : "session-start", sessionID))
      }
      answers.push(await ask("prompt", sessionID, { prompt: typed.map((part) => part.text).join("\n") }))
      const text = answers.flatMap((answer) => answer.context || []).join("\n")
      if (text) {
        parts.push({ id: `prt_${randomUUID()}`, sessionID, messageID: message.id, type: "text", text, synthetic: true })
      }
    },
    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      if (HARMLESS.includes(tool)) return
      const { deny } = await ask("before-tool", sessionID, { tool_name: tool, tool_input: args, tool_use_id: callID })
      if (deny) throw new Error(deny)
    },
    "tool.execute.after": async ({ tool, sessionID, callID, args }, result) => {
      if (!TOOLS.includes(tool)) return
      const { context } = await ask("after-tool", sessionID, { tool_name: tool, tool_input: args, tool_use_id: callID })
      if (context) result.output += `\n\n${context}`
    },
    event: async ({ event }) => {
      if (event.type === "session.error") turns.delete(event.properties.sessionID)
      if (event.type === "session.idle") await endTurn(event.properties.sessionID)
      if (event.type === "session.compacted") await ask("compact", event.properties.sessionID)
    },
  }
}
