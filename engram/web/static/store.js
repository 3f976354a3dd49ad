// What the page knows. A report holds it all. `review --web` fetches it, and sends every decision and edit to its server.

const embedded = JSON.parse(byId("data").textContent);
const served = embedded === null;
const data = { memories: [], approvals: [], conflicts: [], withheld: [], edges: [], loaded: false };
let plan = { items: [], notices: [], gone: [] };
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

const itemWithKey = (key) => plan.items.find((item) => item.key === key);
const decidedAs = (answer) => plan.items.filter((item) => item.decision === answer);

// A browser finishes a request after its tab has closed only if the request is small.
const LONGEST_KEPT_ALIVE = 15_000;

async function call(path, request = {}) {
  // The tab's own storage, unlike a cookie, is never sent to another port of this machine.
  const headers = { "Content-Type": "application/json", Authorization: `Bearer ${sessionStorage.getItem("pass")}` };
  const body = JSON.stringify(request, (_, value) => value?.toWellFormed?.() ?? value);
  const keepalive = path === "keep" && body.length < LONGEST_KEPT_ALIVE;
  let response;
  try {
    response = await fetch(`/api/${path}`, { method: "POST", headers, body, keepalive });
  } catch {
    throw new Error("The review's server does not answer. To go on, run `engram review --web` again.");
  }
  const answer = await response.json().catch(() => null);
  if (!response.ok || !answer) throw new Error(answer?.error ?? "Engram failed. Its terminal says how.");
  return answer;
}

async function enter() {
  const token = new URLSearchParams(location.search).get("token");
  history.replaceState(null, "", `/${location.hash}`);
  if (token) sessionStorage.setItem("pass", (await call("enter", { token })).pass);
}

// The changes that the server has not confirmed yet, oldest first.
const outbox = [];
const pageName = String(Math.random());
let changesMade = 0;
// Nothing can be sent until the link has been exchanged for a pass.
const entering = served ? enter() : null;
let sending = Promise.resolve(entering).catch(() => {});

// Sends a change to the draft at once, without waiting for a new plan.
function keep(change) {
  outbox.push(change);
  changesMade += 1;
  sending = sending.then(sendOutbox).catch(complain);
}

async function sendOutbox() {
  const sent = outbox.length;
  if (!sent) return;
  await call("keep", { changes: outbox, page: pageName, earlier: changesMade - sent });
  outbox.splice(0, sent);
}

let planning = Promise.resolve();
let nextPlanning = null;

// Plans again with every change so far, and draws the result. Callers that would wait for the same plan share it.
function replan(options = {}) {
  const work = async () => {
    nextPlanning = null;
    let next, planned;
    do {
      planned = changesMade;
      await (sending = sending.then(sendOutbox).catch(() => {}));
      next = await call("plan", options);
    } while (planned !== changesMade);
    if (outbox.length) throw new Error("Your last change could not be kept. The terminal may say why.");
    takePlan(next);
  };
  if (!nextPlanning || Object.keys(options).length) planning = nextPlanning = planning.then(work, work);
  return nextPlanning;
}

const noticePlace = () => [...document.querySelectorAll("dialog[open] .notice")].at(-1) ?? byId("notice");

// Shows an error, with any typed words that the server has not got.
function complain(error) {
  const unsent = new Map(outbox.filter((each) => each.fields || each.reason).map((each) => [each.key, each]));
  const typed = [...unsent.values()].flatMap((each) => Object.values(each.fields ?? [each.reason]));
  refill(
    noticePlace(),
    signal("contested", error.message),
    typed.length > 0 && section("These words are not kept. Copy them", typed.map(source)),
  );
}

// Runs one thing that needs the server, and says so meanwhile. Returns whether it worked.
async function attempt(label, work) {
  const waiting = signal("update", label);
  refill(noticePlace(), waiting);
  try {
    await work();
    waiting.remove();
    return true;
  } catch (error) {
    complain(error);
    return false;
  }
}
