// The page. Whatever came from the store is appended as text, never parsed as markup.

const PAGE = 60;
const CHANGES_SHOWN = 6;
const NODES_SHOWN = 40;
const DONE = {
  add: "added",
  update: "updated",
  supersede: "superseded",
  archive: "archived",
  revert: "reverted",
  remove: "removed",
};

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const memories = new Map(data.memories.map((memory) => [memory.id, memory]));
const touching = edgesById(data.edges.filter((edge) => memories.has(edge.source) && memories.has(edge.target)));
const state = { words: [], pattern: null, filters: { lifecycle: "active" }, found: [], shown: 0 };

// Building elements

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const number = (n) => n.toLocaleString("en");
const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;
const badge = (name, label = name) => html("span", { class: `badge ${name}` }, label);
const badges = (...names) =>
  html(
    "div",
    { class: "badges" },
    names.filter(Boolean).map((name) => badge(name)),
  );
const quiet = (...parts) => html("p", { class: "quiet" }, marked(parts.filter(Boolean).join(" · ")));
const advice = (text) => html("p", { class: "quiet" }, prose(text));
const signal = (kind, text) => text && html("p", { class: `signal ${kind}` }, text[0].toUpperCase() + text.slice(1));

function marked(text) {
  return state.pattern ? text.split(state.pattern).map((part, i) => (i % 2 ? html("mark", {}, part) : part)) : text;
}

// Of Markdown, only code is drawn.
function prose(text) {
  return text
    .split(/\n*^```[^`\n]*\n([^]*?)\n```$\n*/m)
    .map((block, i) =>
      i % 2
        ? html("pre", {}, marked(block))
        : block.split(/`([^`\n]+)`/).map((part, j) => (j % 2 ? html("code", {}, marked(part)) : marked(part))),
    );
}

const body = (text) => html("div", { class: "text" }, prose(text));

function when(time, separator = " ") {
  const moment = new Date(time || NaN);
  if (isNaN(moment)) return time || "";
  const day = moment.toLocaleDateString(undefined, { dateStyle: "medium" });
  return day + separator + moment.toLocaleTimeString(undefined, { timeStyle: "short" });
}

function link(id, label = memories.get(id)?.title) {
  if (!memories.has(id)) return html("span", {}, marked(id));
  return html("button", { class: "link", type: "button", onclick: () => open(id) }, prose(label));
}

// Cards

function memoryBadges(memory) {
  const { type, visibility, scope, lifecycle, autosaved } = memory;
  return badges(
    type,
    visibility,
    scope === "global" && scope,
    lifecycle !== "active" && lifecycle,
    autosaved && "autosaved",
  );
}

const signals = (memory) => [
  memory.lifecycle === "active" && signal("stale", memory.staleness_signal),
  signal("contested", memory.conflict_signal),
];
// Most titles are only the text's first words.
const hasOwnTitle = (memory) => !memory.text.replaceAll("`", "").includes(memory.title.replace(/`|…$/g, ""));

function memoryCard(memory) {
  const onclick = () => getSelection().isCollapsed && open(memory.id);
  const onkeydown = (event) => event.key === "Enter" && (event.preventDefault(), open(memory.id));
  return html(
    "article",
    { class: "card opens", tabindex: 0, onclick, onkeydown },
    memoryBadges(memory),
    hasOwnTitle(memory) && html("h2", {}, prose(memory.title)),
    body(memory.text),
    signals(memory),
    quiet(memory.source, memory.updated_at, memory.tags?.map((tag) => `#${tag}`).join(" ")),
  );
}

function waitingCard(candidate) {
  return html(
    "article",
    { class: "card" },
    badges(candidate.type, candidate.visibility),
    body(candidate.text),
    signal("stale", candidate.reason),
    html("div", {}, quiet(`From ${candidate.proposer}`, candidate.source, when(candidate.time)), quiet(candidate.id)),
  );
}

function conflictCard(conflict) {
  const side = (tone, role, { source, priority, text }) =>
    html("div", { class: tone }, quiet(role, source, `priority ${priority}`), body(text));
  const other = conflict.kind === "candidate" ? "Turned away" : "Also in force";
  return html(
    "article",
    { class: "card wide" },
    html("div", { class: "badges" }, badge("contested"), html("h2", {}, marked(conflict.key || "Two answers"))),
    html(
      "div",
      { class: "sides" },
      side("add", "In force", conflict.existing),
      side("contested", other, conflict.challenger),
    ),
    advice(`To close it: \`engram resolve ${conflict.id} --reason "why"\``),
  );
}

function withheldCard(file) {
  const heading = html("div", { class: "badges" }, badge("withheld"), badge("withheld", file.status));
  return html("article", { class: "card" }, heading, html("p", {}, marked(file.path)), advice(file.remedy));
}

function approvalRow(approval) {
  const line = ({ id, action, counts }) =>
    html("li", {}, badge(action, DONE[action]), link(id), !counts && badge("revoked"));
  const wanted = approval.changes.filter((change) => matches(change, changeText));
  const changes = wanted.length ? wanted : approval.changes;
  const list = html("ul", {}, changes.slice(0, CHANGES_SHOWN).map(line));
  const hidden = changes.length - CHANGES_SHOWN;
  if (hidden > 0) {
    const onclick = () => list.replaceChildren(...changes.map(line));
    list.append(
      html("li", {}, html("button", { class: "link quiet", type: "button", onclick }, `and ${number(hidden)} more`)),
    );
  }
  const policy = `${approval.via === "init" ? "Created" : "Changed the policy of"} the ${approval.store} store`;
  if (!changes.length) list.append(html("li", {}, badge("policy"), policy));
  const proposer = approval.proposer && `proposed by ${approval.proposer}`;
  return html(
    "article",
    { class: `approval ${changes[0]?.action ?? "policy"}` },
    html("time", { class: "quiet" }, when(approval.time, "\n")),
    html(
      "div",
      {},
      list,
      quiet(`Signed by ${approval.approver}`, `via ${approval.via}`, proposer, approval.receipt.slice(0, 12)),
    ),
  );
}

function clusterCard(whole) {
  const cluster = around(whole.ids.find(isFound), touching, NODES_SHOWN);
  const { nodes, width, height } = layout(cluster);
  const lines = cluster.edges.map((edge) => {
    const [line, head] = arrow(nodes.get(edge.source), nodes.get(edge.target));
    return [
      svg("path", { class: `edge ${edge.kind}`, d: line }),
      svg("path", { class: `edge head ${edge.kind}`, d: head }),
    ];
  });
  const part =
    nodes.size < whole.ids.length &&
    advice(`${nodes.size} of ${number(whole.ids.length)} linked memories. Search for one to see those around it.`);
  const drawing = svg("svg", { width, height }, lines, [...nodes.values()].map(graphNode));
  return html("article", { class: "card wide" }, part, html("div", { class: "drawing" }, drawing));
}

function graphNode({ id, x, y }) {
  const memory = memories.get(id);
  const retired = memory.lifecycle !== "active";
  const standing = retired ? memory.lifecycle : memory.staleness_signal && "stale";
  const found = state.words.length && isFound(id);
  const box = { x, y, width: NODE.width, height: NODE.height };
  const onkeydown = (event) => event.key === "Enter" && (event.preventDefault(), open(id));
  const classes = ["node", standing || memory.type, retired && "retired", found && "found"].filter(Boolean).join(" ");
  return svg(
    "g",
    { class: classes, tabindex: 0, role: "button", onclick: () => open(id), onkeydown },
    svg("title", {}, memory.title),
    svg("rect", { ...box, rx: 9 }),
    svg("foreignObject", box, html("div", {}, html("p", {}, prose(memory.title)), quiet(memory.type, standing))),
  );
}

function open(id) {
  const memory = memories.get(id);
  const linked = (kind, own, other) =>
    (touching.get(id) ?? []).filter((edge) => edge.kind === kind && edge[own] === id).map((edge) => link(edge[other]));
  const facts = {
    Id: html("code", {}, id),
    Context: memory.context,
    Key: memory.key,
    Tags: memory.tags?.join(", "),
    "Applies to": memory.applies_to?.join(", "),
    Source: `${memory.source}, owned by ${memory.owner}`,
    Confidence: String(memory.confidence),
    Updated: `${memory.updated_at}, revision ${memory.revision}`,
    "Signed by": `${memory.approver}, receipt ${memory.receipt.slice(0, 12)}`,
    Evidence: memory.evidence?.join(", "),
    "Depends on": linked("depends_on", "source", "target"),
    "Needed by": linked("depends_on", "target", "source"),
    Supersedes: linked("supersedes", "source", "target"),
    "Superseded by": linked("supersedes", "target", "source"),
  };
  const rows = Object.entries(facts)
    .filter(([, value]) => value && value.length !== 0)
    .map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]);
  const dialog = byId("detail");
  const close = html("button", { class: "close", type: "button", onclick: () => dialog.close() }, "Close");
  const top = fill(memoryBadges(memory), {}, [close]);
  const title = hasOwnTitle(memory) && html("h2", {}, prose(memory.title));
  dialog.replaceChildren(html("div", {}, top, title, body(memory.text), signals(memory), html("dl", {}, rows)));
  if (dialog.open) close.focus();
  else dialog.showModal();
}

// Searching

const fold = (text) =>
  text
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .toLowerCase();
const strings = (value) =>
  typeof value === "string" ? [value] : value && typeof value === "object" ? Object.values(value).flatMap(strings) : [];
const memoryText = (m) => [m.id, m.title, m.text, m.context, m.key, m.tags, m.applies_to, m.source, m.type];
const changeText = (change) => [change.id, DONE[change.action], memories.get(change.id)?.title];
const approvalText = (a) => [a.approver, a.proposer, a.via, a.receipt.slice(0, 12), a.kind, a.changes.map(changeText)];
const folded = new WeakMap();

function matches(item, textOf = (all) => all) {
  if (!state.words.length) return true;
  if (!folded.has(item)) folded.set(item, fold(strings(textOf(item)).join("\n")));
  return state.words.every((word) => folded.get(item).includes(word));
}

const isFound = (id) => matches(memories.get(id), memoryText);
const passesFilters = (memory) =>
  Object.entries(state.filters).every(([name, value]) => !value || memory[name] === value);
const cards = (items, draw, textOf) => items.filter((item) => matches(item, textOf)).map((item) => () => draw(item));

// Sections

const active = data.memories.filter((memory) => memory.lifecycle === "active");
const stale = active.filter((memory) => memory.staleness_signal);
const linkedSets = clusters(touching);
const foundSets = () => linkedSets.filter((set) => set.ids.some(isFound));

const VIEWS = {
  memory: {
    label: "Remembered",
    find: () => cards(data.memories.filter(passesFilters), memoryCard, memoryText),
    summary: (n) => `${count(n, "memory", "memories")}, newest first`,
    empty: "Nothing is remembered yet. To begin: `engram save-session --file session.md`",
  },
  waiting: {
    label: "Waiting",
    tone: "rule",
    find: () => cards(data.waiting, waitingCard),
    summary: (n) => `${count(n, "candidate")}, not yet approved. To decide: \`engram review\``,
    empty: "No candidate waits for a decision.",
  },
  attention: {
    label: "Stale or contested",
    tone: "stale",
    find: () => [
      ...cards(data.conflicts, conflictCard),
      ...cards(stale, memoryCard, memoryText),
      ...cards(data.withheld, withheldCard),
    ],
    summary: (n) => `${number(n)} to look at. To renew a stale memory: \`engram confirm ID\``,
    empty: "Nothing is stale, contested or withheld.",
  },
  graph: {
    label: "Links in the graph",
    find: () => foundSets().map((set) => () => clusterCard(set)),
    total: () => foundSets().reduce((sum, set) => sum + set.edges.length, 0),
    summary: () => "A solid arrow points to what a memory depends on, a dashed one to what it superseded.",
    empty: "No memory is linked to another. Link with `| DEPENDS_ON: id`.",
  },
  timeline: {
    label: "Approvals",
    find: () => cards(data.approvals, approvalRow, approvalText),
    summary: (n) => `${count(n, "signed approval")}, newest first`,
    empty: "There is no approval to show.",
  },
};

function draw() {
  const current = Object.hasOwn(VIEWS, location.hash.slice(1)) ? location.hash.slice(1) : "memory";
  for (const [name, view] of Object.entries(VIEWS)) {
    const found = view.find();
    const total = view.total?.() ?? found.length;
    view.tab.firstChild.textContent = number(total);
    view.tab.className = (total && view.tone) || "";
    view.tab.ariaCurrent = name === current ? "page" : null;
    if (name === current) Object.assign(state, { found, shown: 0 });
  }
  const view = VIEWS[current];
  const narrowed = state.words.length || (current === "memory" && data.memories.length);
  byId("filters").hidden = current !== "memory";
  byId("summary").replaceChildren(html("span", {}, state.found.length > 0 && prose(view.summary(state.found.length))));
  byId("items").dataset.view = current;
  byId("items").replaceChildren();
  if (!state.found.length)
    byId("items").append(html("p", { class: "empty" }, narrowed ? "Nothing here matches." : prose(view.empty)));
  drawMore();
  document.querySelector(".node.found")?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

// A page at a time, so that thousands of memories cost no more than sixty.
function drawMore() {
  byId("items").append(...state.found.slice(state.shown, (state.shown += PAGE)).map((card) => card()));
  const left = state.found.length - state.shown;
  byId("more").hidden = left <= 0;
  byId("more").textContent = `Show more (${number(left)} left)`;
}

function filter(name, everything, always = []) {
  const values = [...new Set([...always, ...data.memories.map((memory) => memory[name]).sort()])];
  const options = [html("option", { value: "" }, everything), values.map((value) => html("option", { value }, value))];
  const onchange = (event) => ((state.filters[name] = event.target.value), draw());
  return Object.assign(html("select", { "aria-label": name, onchange }, options), { value: state.filters[name] ?? "" });
}

function search() {
  const typed = byId("search").value.split(/\s+/).filter(Boolean);
  state.words = typed.map(fold);
  const escaped = typed.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  state.pattern = typed.length ? new RegExp(`(${escaped.join("|")})`, "i") : null;
  draw();
}

function start() {
  const reader = data.actor === null ? "Everything you can read" : `As ${data.actor} sees it`;
  const about = [reader, when(data.generated), `store ${data.store_id.slice(0, 12)}`].join(" · ");
  fill(byId("about"), {}, [about, " ", data.private && badge("private", "holds private memory")]);
  for (const [name, view] of Object.entries(VIEWS)) {
    view.tab = html("a", { href: `#${name}` }, html("strong", {}), view.label);
    byId("tabs").append(view.tab);
  }
  byId("filters").append(
    filter("type", "Any type"),
    filter("visibility", "Any audience"),
    filter("source", "Any source"),
    filter("lifecycle", "Retired too", ["active"]),
  );
  byId("search").oninput = search;
  byId("more").onclick = drawMore;
  byId("detail").onclick = (event) => event.target === byId("detail") && byId("detail").close();
  byId("theme").onclick = () => {
    const root = document.documentElement.dataset;
    const dark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    root.theme = dark ? "light" : "dark";
  };
  addEventListener("hashchange", draw);
  addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== byId("search")) {
      event.preventDefault();
      byId("search").focus();
    }
  });
  search();
}

start();
