// Approved memory: its cards, one memory in full, the graph and the approvals.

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

const memoryText = (m) => [m.id, m.title, m.text, m.context, m.key, m.topics, m.paths, m.source, m.type];
const changeText = (change) => [change.id, DONE[change.action], memories.get(change.id)?.title];
const approvalText = (a) => [a.approver, a.proposer, a.via, a.receipt.slice(0, 12), a.kind, a.changes.map(changeText)];
const isFound = (id) => matches(memories.get(id), memoryText);
const onEnter = (act) => (event) => event.key === "Enter" && event.target === event.currentTarget && act(event);
// Most titles are only the text's first words.
const hasOwnTitle = (memory) => !memory.text.replace(/[`*_]/g, "").includes(memory.title.replace(/[`*_]|…$/g, ""));
const body = (memory) => html("div", { class: "text" }, styled(memory.text));

function link(id, label = memories.get(id)?.title ?? id) {
  if (!memories.has(id)) return html("span", {}, withCode(label));
  return button(withCode(label), () => openMemory(id), { kind: "link" });
}

function hasUnsignedChange({ id }) {
  const item = itemWithKey(`memory:${id}`);
  return item && (isEdited(item) || item.answer);
}

function memoryBadges(memory) {
  const names = [memory.type, memory.visibility];
  if (memory.scope === "global") names.push("global");
  if (memory.state !== "active") names.push(memory.state);
  if (memory.autosaved) names.push("autosaved");
  if (memory.guards) names.push("guard");
  return row(
    names.map((name) => badge(name)),
    memory.load && badge("team", `load: ${memory.load}`),
    memory.upstream && badge("team", `from ${memory.upstream}`),
    hasUnsignedChange(memory) && badge("update", "changed, not yet signed"),
  );
}

const signals = (memory) => [
  memory.lifecycle === "active" && signal("stale", memory.staleness_signal),
  signal("contested", memory.conflict_signal),
];

function memoryCard(memory) {
  const onclick = (event) => getSelection().isCollapsed && !event.target.closest("a, button") && openMemory(memory.id);
  const onkeydown = onEnter((event) => (event.preventDefault(), openMemory(memory.id)));
  return html(
    "article",
    { class: "card opens", id: `remembered:${memory.id}`, tabindex: 0, onclick, onkeydown },
    memoryBadges(memory),
    hasOwnTitle(memory) && html("h2", {}, withCode(memory.title)),
    body(memory),
    signals(memory),
    overriddenFix(memory),
    quiet(
      when(memory.time, { clock: false }),
      memory.usage?.summary,
      ...(memory.paths ?? []).slice(0, 2),
      ...(memory.topics ?? []).slice(0, 3),
    ),
  );
}

function conflictCard(conflict) {
  const side = (tone, role, { source: from, priority, text }) =>
    html("div", { class: tone }, quiet(role, from, `priority ${priority}`), source(text));
  const other = conflict.kind === "candidate" ? "Turned away" : "Also in force";
  const dismiss = async () => (await attempt("Closing…", () => dismissConflict(conflict))) && fetchContents();
  let next = advice(`To close it: \`engram resolve ${conflict.id} --reason "why"\``);
  if (served && conflict.kind === "candidate") next = row(button("Drop the candidate", dismiss));
  return html(
    "article",
    { class: "card wide", tabindex: -1 },
    row(badge("contested"), html("h2", {}, marked(conflict.key || "Two answers"))),
    html(
      "div",
      { class: "sides" },
      side("add", "In force", conflict.existing),
      side("contested", other, conflict.challenger),
    ),
    next,
  );
}

function withheldCard(file) {
  const heading = row(badge("withheld"), badge("withheld", file.status));
  return html("article", { class: "card" }, heading, html("p", {}, marked(file.path)), advice(file.remedy));
}

function signedBy(approval) {
  const proposer = approval.proposer && `proposed by ${approval.proposer}`;
  return [
    `Signed by ${[approval.approver, ...approval.endorsers].join(" and ")}`,
    `via ${approval.via}`,
    proposer,
    approval.receipt.slice(0, 12),
  ];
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
    const more = html("button", { class: "link quiet", type: "button", onclick }, `and ${number(hidden)} more`);
    list.append(html("li", {}, more));
  }
  if (!changes.length) {
    let what = `Changed the policy of the ${approval.store} store`;
    if (approval.via === "init") what = `Created the ${approval.store} store`;
    list.append(html("li", {}, badge("policy"), what));
  }
  return html(
    "article",
    { class: `approval ${changes[0]?.action ?? "policy"}`, tabindex: -1 },
    html("time", { class: "quiet" }, when(approval.time, { separator: "\n" })),
    html("div", {}, list, quiet(...signedBy(approval))),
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
  return html("article", { class: "card wide", tabindex: -1 }, part, html("div", { class: "drawing" }, drawing));
}

function graphNode({ id, x, y }) {
  const memory = memories.get(id);
  const retired = memory.state !== "active";
  const standing = retired ? memory.state : memory.staleness_signal && "stale";
  const found = query.words.length && isFound(id);
  const box = { x, y, width: NODE.width, height: NODE.height };
  const onkeydown = onEnter((event) => (event.preventDefault(), openMemory(id)));
  const classes = ["node", standing || memory.type, retired && "retired", found && "found"].filter(Boolean).join(" ");
  return svg(
    "g",
    { class: classes, tabindex: 0, role: "button", onclick: () => openMemory(id), onkeydown },
    svg("title", {}, memory.title),
    svg("rect", { ...box, rx: 9 }),
    svg("foreignObject", box, html("div", {}, html("p", {}, withCode(memory.title)), quiet(memory.type, standing))),
  );
}

function evidenceList(evidence) {
  if (!evidence.length)
    return advice(data.actor === null ? "It cites no evidence." : "Evidence is left out of a page for an actor.");
  return evidence.map(({ origin, kind, lines }) => {
    if (!lines) return advice("It rests on a chat, which this file leaves out. `engram show` gives the quote.");
    const quoted = lines.map(([line, text, speaker]) => {
      const place = [SPEAKERS[speaker], line && `line ${line}`].filter(Boolean).join(", ");
      return html("p", {}, place && html("span", { class: "quiet" }, `${place}: `), text);
    });
    if (kind === "statement") return advice("Stated by whoever proposed it, with no other source.");
    const words = lines.length ? html("blockquote", {}, quoted) : advice("Its words are not in this evidence.");
    return html("figure", {}, words, html("figcaption", {}, quiet(origin, !origin.includes(kind) && kind)));
  });
}

function historyList(memory) {
  const lines = (histories.get(memory.id) ?? []).map(({ action, counts, approval }) => {
    const heading = row(badge(action, DONE[action]), !counts && badge("revoked"), when(approval.time));
    return html("li", {}, heading, quiet(...signedBy(approval)));
  });
  return lines.length > 0 && section("History", html("ul", { class: "history" }, lines));
}

function showMemory(memory) {
  const linked = (kind, own, other) =>
    (touching.get(memory.id) ?? [])
      .filter((edge) => edge.kind === kind && edge[own] === memory.id)
      .map((edge) => link(edge[other]));
  const evidence = html("div", {}, memory.support && evidenceList(memory.support));
  if (served) {
    call("evidence", { id: memory.id }).then(
      (answer) => refill(evidence, evidenceList(answer.support)),
      (error) => refill(evidence, signal("contested", error.message)),
    );
  }
  const replay = served && memory.guards && html("div", {}, quiet("Replaying its guard…"));
  if (replay) {
    call("replay", { id: memory.id }).then(
      (answer) => refill(replay, replaySection(answer)),
      (error) => refill(replay, signal("contested", error.message)),
    );
  }
  showDialog(
    "detail",
    memoryBadges(memory),
    hasOwnTitle(memory) && html("h2", {}, withCode(memory.title)),
    body(memory),
    signals(memory),
    (memory.guards ?? []).map((words) => signal("guard", words)),
    overriddenFix(memory),
    memoryActions(memory),
    html("div", { class: "notice", role: "alert" }),
    facts([
      [`In ${count(data.usage.days, "day")}`, memory.usage?.summary],
      ["Why it was retired", memory.reason],
      ["Superseded by", linked("supersedes", "target", "source")],
      ["Context", memory.context],
      ["Applies to", memory.applies_to?.join(", ")],
      ["Anchors", memory.anchors?.join(", ")],
      ["Follows", memory.follows],
      ["Key", memory.key],
      ["Tags", memory.tags?.join(", ")],
      ["Depends on", linked("depends_on", "source", "target")],
      ["Needed by", linked("depends_on", "target", "source")],
      ["Supersedes", linked("supersedes", "source", "target")],
      ["Source", memory.source],
      ["Id", html("code", {}, memory.id)],
    ]),
    replay,
    section("Evidence", evidence),
    historyList(memory),
  );
}
