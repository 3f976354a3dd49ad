// What the page knows. A report holds it all; `review --web` fetches it, and keeps a draft of the person's decisions.

const embedded = JSON.parse(byId("data").textContent);
const served = embedded === null;
const data = { memories: [], approvals: [], conflicts: [], withheld: [], edges: [], loaded: false };
let plan = { items: [], notices: [] };
let memories = new Map();
let touching = new Map();
let linkedSets = [];
let histories = new Map();

function takeContents(contents) {
  Object.assign(data, contents, { loaded: true });
  memories = new Map(data.memories.map((memory) => [memory.id, memory]));
  touching = edgesById(data.edges.filter((edge) => memories.has(edge.source) && memories.has(edge.target)));
  linkedSets = clusters(touching);
  histories = new Map();
  for (const approval of data.approvals) {
    for (const change of approval.changes) {
      if (!histories.has(change.id)) histories.set(change.id, []);
      histories.get(change.id).push({ ...change, approval });
    }
  }
}

// Everything is by an item's key, since its number moves when another candidate arrives.
const WINDOW = 100;
const emptyDraft = () => ({
  decided: {},
  edits: {},
  plain_adds: [],
  choices: {},
  actions: {},
  excerpt: false,
  window: WINDOW,
});
let draft = emptyDraft();

// A yes is for the very bytes that were shown, which the item's stamp stands for.
function decisionOn(item) {
  const decided = draft.decided[item.key];
  if (decided?.answer === "approve" && (decided.stamp !== item.stamp || !item.writes)) return undefined;
  return decided?.answer;
}

function decide(item, answer) {
  if (answer) draft.decided[item.key] = { answer, stamp: item.stamp };
  else delete draft.decided[item.key];
  keepDraft();
}

const decidedAs = (answer) => plan.items.filter((item) => decisionOn(item) === answer);
let lastCall = Date.now();

function keepDraft() {
  // The tab's own storage, unlike a cookie, is never sent to another port of this machine.
  sessionStorage.setItem("draft", JSON.stringify(draft));
  // Deciding needs no server, which would otherwise take the person for gone.
  if (Date.now() - lastCall > 60_000)
    call("stay").catch((error) => refill(byId("notice"), signal("contested", error.message)));
}

async function call(path, body = {}) {
  lastCall = Date.now();
  const headers = { "Content-Type": "application/json", Authorization: `Bearer ${sessionStorage.getItem("pass")}` };
  let response;
  try {
    response = await fetch(`/api/${path}`, { method: "POST", headers, body: JSON.stringify(body) });
  } catch {
    throw new Error("The review has ended. To go on, run `engram review --web` again.");
  }
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

async function enter() {
  const token = new URLSearchParams(location.search).get("token");
  history.replaceState(null, "", `/${location.hash}`);
  if (token) {
    sessionStorage.setItem("pass", (await call("enter", { token })).pass);
    sessionStorage.removeItem("draft");
  }
  draft = JSON.parse(sessionStorage.getItem("draft")) ?? emptyDraft();
}

const revisionsOf = ({ decided, ...revisions }) => revisions;

function forget(keys) {
  for (const part of [draft.decided, draft.edits, draft.choices, draft.actions])
    for (const key of keys) delete part[key];
  draft.plain_adds = draft.plain_adds.filter((key) => !keys.includes(key));
  keepDraft();
}

// The draft changes only if the server could plan it.
async function revise(change) {
  const next = structuredClone(draft);
  change(next);
  plan = await call("plan", revisionsOf(next));
  draft = { ...next, decided: draft.decided };
  keepDraft();
}

// Runs one thing that needs the server, and says so meanwhile. Returns whether it worked.
async function attempt(label, work) {
  const place = document.querySelector("dialog[open] .notice") ?? byId("notice");
  refill(place, signal("update", label));
  document.body.inert = true;
  try {
    await work();
    refill(place);
    return true;
  } catch (error) {
    refill(place, signal("contested", error.message));
    return false;
  } finally {
    document.body.inert = false;
  }
}
