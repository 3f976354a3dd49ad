// The page: its sections, the address bar and the keyboard.

const PAGE = 60;
const FACETS_SHOWN = 300;
const state = { section: null, filters: { state: "active" }, found: [], shown: 0, byPointer: false };

function passesFilters(memory) {
  return Object.entries(state.filters).every(([name, value]) => !value || [memory[name]].flat().includes(value));
}

const cards = (items, draw, textOf) => items.filter((item) => matches(item, textOf)).map((item) => () => draw(item));
const staleMemories = () => data.memories.filter((memory) => memory.lifecycle === "active" && memory.staleness_signal);
const foundSets = () => linkedSets.filter((set) => set.ids.some(isFound));

const candidateCards = () =>
  cards(
    plan.items.filter((item) => !item.choices.length),
    itemCard,
    itemText,
  );

// Where the plan offers choices for a memory, that item stands in its place.
function attentionCards({ withStale = true } = {}) {
  const offers = plan.items.filter((item) => item.choices.length);
  const offered = new Set(offers.flatMap((item) => [item.id, ...item.nearest.map((near) => near.id)]));
  const conflicts = data.conflicts.filter((conflict) => !offered.has(conflict.challenger.id));
  const stale = staleMemories().filter((memory) => !offered.has(memory.id));
  return [
    ...cards(offers, itemCard, itemText),
    ...cards(conflicts, conflictCard),
    ...cards(withStale ? stale : [], memoryCard, memoryText),
    ...cards(data.withheld, withheldCard),
  ];
}

const SECTIONS = {
  waiting: {
    label: "Waiting",
    tone: "rule",
    find: () => [
      ...(served && !query.words.length ? goneCards() : []),
      ...candidateCards(),
      ...(plan.beyond ? [beyondCard] : []),
    ],
    total: () => candidateCards().length + (query.words.length ? 0 : (plan.beyond ?? 0)),
    summary: (n) =>
      served
        ? "`j` and `k` move, and each button shows its key. What you decide is kept, and nothing is written until you sign."
        : `${count(n, "candidate")}, not yet approved. To decide: \`engram review --web\``,
    empty: "Nothing waits for a decision.",
  },
  memory: {
    label: "Remembered",
    find: () => cards(data.memories.filter(passesFilters), memoryCard, memoryText),
    summary: (n) => `${count(n, "memory", "memories")}, newest first`,
    empty: 'Nothing is remembered yet. To begin: `engram save "Never deploy on Fridays."`',
  },
  attention: {
    label: "Stale or contested",
    tone: "stale",
    find: attentionCards,
    summary: (n) => `${number(n)} to look at.${served ? "" : " To decide: `engram review --web`"}`,
    empty: "Nothing is stale, contested or withheld.",
  },
  agent: {
    label: "Told to an agent",
    find: agentCards,
    total: () => data.start?.entries.length ?? 0,
    summary: () => "What would an agent be told? This is what the hooks would serve, with the reason and the cost.",
    empty: "An agent is told nothing.",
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

// The cards of the open section and, in a search, then those of the other sections that hold memory or candidates.
function findCards() {
  const found = SECTIONS[state.section].find();
  const searched = ["waiting", "memory", "attention"];
  if (!query.words.length || !searched.includes(state.section)) return found;
  for (const name of searched.filter((other) => other !== state.section)) {
    const others = SECTIONS[name].find({ withStale: false }).filter((card) => card !== beyondCard);
    if (others.length) found.push(() => html("h3", { class: "wide" }, `In ${SECTIONS[name].label}`), ...others);
  }
  return found;
}

function draw({ keepPlace = false, keepNotice = false } = {}) {
  const [wasShown, top, focused] = [state.shown, scrollY, document.activeElement];
  const place = [...byId("items").children].findIndex((card) => card.contains(focused));
  const focusedId = byId("items").children[place]?.id;
  for (const [name, section] of Object.entries(SECTIONS)) {
    const total = section.total?.() ?? section.find().length;
    section.tab.firstChild.textContent = data.loaded || name === "waiting" ? number(total) : "…";
    section.tab.className = (total && section.tone) || "";
    section.tab.ariaCurrent = name === state.section ? "page" : null;
    if (name === state.section) state.total = total;
  }
  Object.assign(state, { found: findCards(), shown: 0 });
  const section = SECTIONS[state.section];
  const narrowed = query.words.length || (state.section === "memory" && data.memories.length);
  byId("filters").hidden = state.section !== "memory";
  refill(byId("summary"), state.found.length > 0 && withCode(section.summary(state.total)));
  if (!keepNotice) refill(byId("notice"));
  byId("items").dataset.section = state.section;
  refill(byId("items"), state.section === "waiting" && plan.notices.map((notice) => signal("stale wide", notice)));
  if (!state.found.length) {
    let words = narrowed ? "Nothing here matches." : section.empty;
    if (!data.loaded && state.section !== "waiting") words = "Reading the store…";
    byId("items").append(html("p", { class: "empty" }, withCode(words)));
  }
  drawMore(keepPlace ? Math.max(wasShown, PAGE) : PAGE);
  if (keepPlace) scrollTo(0, top);
  if (keepPlace && place >= 0) {
    const card = (focusedId && byId(focusedId)) || byId("items").children[place];
    ((focused.name && card?.querySelector(`[name=${focused.name}]`)) || card)?.focus({ preventScroll: true });
  }
  drawBar();
  document.querySelector(".node.found")?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

// A page at a time, so that thousands of memories cost no more than sixty. Returns the first new card.
function drawMore(size = PAGE) {
  const added = state.found.slice(state.shown, (state.shown += size)).map((card) => card());
  byId("items").append(...added);
  const left = state.found.length - state.shown;
  byId("more").hidden = left <= 0;
  byId("more").textContent = `Show more (${number(left)} left)`;
  return added[0];
}

function moveFocus(step) {
  const all = [...byId("items").querySelectorAll(":scope > [tabindex]")];
  const position = all.indexOf(document.activeElement.closest("#items > *"));
  const next = all[Math.max(position + step, 0)] ?? drawMore();
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "start" });
}

function filter(name, label, everything) {
  const counts = new Map(name === "state" ? [["active", 0]] : []);
  for (const memory of data.memories) {
    if (name !== "state" && memory.state !== "active") continue;
    for (const value of [memory[name] ?? []].flat()) counts.set(value, (counts.get(value) ?? 0) + 1);
  }
  if (!counts.has(state.filters[name]) && state.filters[name]) delete state.filters[name];
  if (!counts.size) return null;
  const commonest = [...counts].sort((a, b) => b[1] - a[1]).slice(0, FACETS_SHOWN);
  const options = commonest.sort().map(([value, n]) => html("option", { value }, `${value} (${number(n)})`));
  const onchange = (event) => {
    state.filters[name] = event.target.value;
    draw();
  };
  const select = html("select", { "aria-label": label, onchange }, html("option", { value: "" }, everything), options);
  select.value = state.filters[name] ?? "";
  return select;
}

function drawContents(contents) {
  takeContents(contents);
  document.title = `${data.project} · Engram`;
  refill(byId("project"), data.project);
  const reader = data.actor === null ? "Everything you can read" : `As ${data.actor} sees it`;
  const about = [reader, when(data.generated), `store ${data.store_id.slice(0, 12)}`].join(" · ");
  refill(byId("about"), about, " ", data.private && badge("private", "holds private memory"));
  refill(
    byId("filters"),
    filter("topics", "topic", "Any topic"),
    filter("paths", "path", "Any path"),
    filter("type", "type", "Any type"),
    filter("visibility", "visibility", "Any audience"),
    filter("source", "source", "Any source"),
    filter("state", "state", "Retired too"),
  );
}

async function fetchContents() {
  try {
    drawContents(await call("contents"));
    if (asked.question) await ask(asked.question);
  } catch (error) {
    return byId("notice").append(signal("contested", error.message));
  }
  // The person may be deep in the queue by now.
  draw({ keepPlace: true, keepNotice: true });
  route();
}

// An open memory has an address of its own, so Back closes it.
function openMemory(id) {
  const address = `#${state.section}/${encodeURIComponent(id)}`;
  history.pushState({ opened: (history.state?.opened ?? 0) + 1 }, "", address);
  route();
}

function route() {
  const [name, id] = location.hash.slice(1).split("/");
  const section = Object.hasOwn(SECTIONS, name) ? name : state.home;
  if (section !== state.section) {
    state.section = section;
    draw();
  }
  const memory = id && memories.get(decodeURIComponent(id));
  if (memory) showMemory(memory);
  else byId("detail").close();
}

function leaveMemory() {
  if (byId("detail").open || !location.hash.includes("/")) return;
  if (history.state?.opened) history.go(-history.state.opened);
  else history.replaceState(null, "", `#${state.section}`);
}

function onPageKey(event) {
  const typing = event.target.closest("input, textarea, select");
  if (typing || document.querySelector("dialog[open]") || event.ctrlKey || event.metaKey || event.altKey) return;
  const acts = { "/": () => byId("search").focus(), j: () => moveFocus(1), k: () => moveFocus(-1) };
  if (served) acts.g = () => !byId("sign").disabled && showSigning({ focusSign: true });
  if (!Object.hasOwn(acts, event.key)) return;
  event.preventDefault();
  acts[event.key]();
}

function listen() {
  byId("search").oninput = () => {
    setQuery(byId("search").value);
    draw();
  };
  byId("more").addEventListener("click", () => drawMore().focus());
  byId("detail").addEventListener("click", (event) => event.target === byId("detail") && byId("detail").close());
  byId("detail").onclose = leaveMemory;
  addEventListener("pointerdown", () => (state.byPointer = true), true);
  addEventListener("keydown", () => (state.byPointer = false), true);
  if (served) {
    byId("items").addEventListener("focusin", ({ target }) =>
      sessionStorage.setItem("focus", target.closest("#items > *").id),
    );
    // Whatever is still on its way when the tab closes. The server takes a change twice as it does once.
    addEventListener("pagehide", () => sendOutbox().catch(() => {}));
  }
  addEventListener("popstate", route);
  addEventListener("keydown", onPageKey);
}

function switchTheme() {
  const root = document.documentElement.dataset;
  const dark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = dark ? "light" : "dark";
  // A served page has another address each time, so its server remembers.
  if (served) keep({ theme: root.theme });
  else storage(() => localStorage.setItem("engram-theme", root.theme));
}

// Goes back to the card that had the focus before a reload or a dialog, or else to the first.
function restoreFocus() {
  const card = byId(sessionStorage.getItem("focus") || "none");
  (card ?? document.querySelector(".item"))?.focus({ preventScroll: !card });
}

// A browser may refuse a local file its storage.
function storage(use) {
  try {
    return use();
  } catch {
    return null;
  }
}

async function start() {
  byId("theme").onclick = switchTheme;
  if (served) {
    const entered = await attempt("Planning…", async () => {
      await entering;
      await replan();
    });
    if (!entered) return;
  } else {
    plan = embedded.plan;
    drawContents(embedded);
  }
  const theme = served ? plan.theme : storage(() => localStorage.getItem("engram-theme"));
  if (theme) document.documentElement.dataset.theme = theme;
  byId("snapshot").hidden = served;
  for (const [name, section] of Object.entries(SECTIONS)) {
    section.tab = html("a", { href: `#${name}` }, html("strong", {}), section.label);
    byId("tabs").append(section.tab);
  }
  state.home = "memory";
  if (served && plan.items.length) state.home = "attention";
  if (served && (plan.gone.length || plan.items.some((item) => !item.choices.length))) state.home = "waiting";
  listen();
  route();
  if (served) {
    restoreFocus();
    const kept = plan.items.filter((item) => item.answer || isEdited(item)).length;
    if (kept)
      refill(byId("notice"), signal("update", `Your unsigned work on ${count(kept, "item")} is as you left it.`));
    await fetchContents();
  }
}

start();
