// The queue: each candidate beside its proof, and beside what it would change.

const SPEAKERS = {
  person: "The person said",
  assistant: "The agent said",
  tool: "Tool output or pasted text",
  note: "The note says",
};
const WINDOW = 100;

const partsOf = (item) => item.parts ?? [item];
const itemText = (item) => partsOf(item).map((p) => [p.text, p.type, p.verdict, p.proposer, p.origin, p.details, p.id]);
const isMatch = (item) => matches(item, itemText);
const cardOf = (item) => byId(item.key);
const isCandidate = (item) => item.key.startsWith("candidate:");

function quoteFigure(quote) {
  if (!quote.found) {
    const caption = html("figcaption", {}, quiet("Not found in any source, so it is the proposer's own word"));
    return html("figure", {}, html("blockquote", { class: "unfound" }, html("p", {}, quote.text)), caption);
  }
  const [before, ...after] = quote.around.split(quote.text);
  let lines = html("p", {}, html("strong", {}, quote.text));
  if (after.length)
    lines = html("p", { class: "around" }, before, html("strong", {}, quote.text), after.join(quote.text));
  else if (quote.around) lines = [lines, html("p", { class: "around" }, quote.around)];
  const fate = quote.published ? "the bold words are published" : "not published";
  const caption = quiet(SPEAKERS[quote.speaker], quote.origin, quote.line && `line ${quote.line}`, fate);
  return html("figure", {}, html("figcaption", {}, caption), html("blockquote", { class: quote.speaker }, lines));
}

function wordDiff(pieces) {
  const tags = { same: "span", removed: "del", added: "ins" };
  const words = pieces.map(([kind, text]) => html(tags[kind], {}, text));
  return html("div", { class: "source" }, words);
}

function fileDiff(diff) {
  const tags = { "+": "ins", "-": "del" };
  const lines = diff.split("\n").map((line) => html(tags[line[0]] ?? "span", {}, `${line}\n`));
  return html("div", { class: "source" }, lines);
}

const fieldDiffs = (diffs) =>
  Object.entries(diffs).map(([name, pieces]) => [name !== "text" && quiet(labelOf(name)), wordDiff(pieces)]);

function nearestList(item) {
  const line = (near) => {
    const replace = () => editItem(item, { ...item.form.fields, supersedes: near.id });
    const offer = served && isCandidate(item) && button("Supersede it", replace, { kind: "link quiet" });
    return html(
      "li",
      {},
      near.relation && [badge("stale", near.relation), " "],
      link(near.id, clipped(near.text)),
      " ",
      offer,
    );
  };
  return section("Nearest memories", html("ul", { class: "nearest" }, item.nearest.map(line)));
}

const isEdited = (item) => Object.keys(item.form?.edit ?? {}).length > 0;

// What someone else changed while the person's edit was unsigned. Where both changed a field, both texts are shown.
function changedElsewhere(item) {
  const { elsewhere, clashes, fields, now } = item.form;
  if (!Object.keys(elsewhere).length) return null;
  const others = Object.fromEntries(Object.entries(fields).filter(([name]) => !clashes.includes(name)));
  const settle = (kept) => () => {
    byId("editor").close();
    editItem(item, kept, now);
  };
  const words = clashes.length
    ? "This was changed elsewhere while you edited it. Choose which text stands."
    : "This was changed elsewhere while you edited it. That change stays, and yours goes on top.";
  return [
    signal("stale", words),
    section("Changed elsewhere", fieldDiffs(elsewhere)),
    clashes.map((name) => section(`Yours: ${labelOf(name)}`, source(fields[name]))),
    clashes.length > 0 && row(button("Keep mine", settle(fields)), button("Keep theirs, drop mine", settle(others))),
  ];
}

function besideItem(item) {
  const isOwnChange = item.form?.edit.text && !isCandidate(item);
  const stale = item.made_stale.map((id) => html("li", {}, link(id)));
  return [
    isEdited(item) && !item.form.clashes.length && section("Your edit", fieldDiffs(item.form.edit)),
    item.change &&
      !isOwnChange &&
      section(
        ["It would change ", link(memories.has(item.id) ? item.id : item.target, "this memory")],
        wordDiff(item.change),
      ),
    item.quotes.length > 0 && section("Proof", item.quotes.map(quoteFigure)),
    replaySection(item.replay),
    stale.length > 0 && section("It would make stale", html("ul", { class: "nearest" }, stale)),
    item.nearest.length > 0 && !item.choices.length && nearestList(item),
  ].filter(Boolean);
}

// What a guard would have stopped. No count tells a good guard from a bad one, so its hits are shown too.
function replaySection(replay) {
  if (!replay) return null;
  const hit = ({ where, text }) => html("li", {}, source(text), quiet(where));
  return section("Replay", html("p", {}, replay.summary), html("ul", { class: "hits" }, replay.examples.map(hit)));
}

// Who could read it, and which other words would go with it.
function audienceLine(item) {
  if (!item.audience) return null;
  const readers = `For ${item.audience}`;
  if (!item.published?.length) return quiet(readers);
  const summary = `${readers}, with ${count(item.published.length, "sentence")} of evidence`;
  return folded(summary, Boolean(item.note), item.published.map(source));
}

function itemBody(item) {
  const beside = besideItem(item);
  // A file that the form did not write may differ anywhere, so its diff is open if it had an earlier version.
  const isDiffOpen = !item.form && (item.verdict !== "ENDORSE" || /^-/m.test(item.file_diff));
  const own = [
    html("div", { class: "source lead" }, marked(item.text)),
    signal("contested", item.blocked),
    item.guards.map((words) => signal("guard", words)),
    item.warnings.map((words) => signal("stale", words)),
    facts(item.details),
    audienceLine(item),
    item.file_diff && folded("The file's changes", isDiffOpen, fileDiff(item.file_diff)),
  ];
  return html("div", { class: beside.length ? "beside" : "" }, html("div", {}, own), html("div", {}, beside));
}

// What has become of the person's own work on an item.
function workNotes(item) {
  const { lapsed } = item;
  const did = lapsed?.answer === "approve" ? "approved" : "rejected";
  const builds = item.needs.length > 0 && item.writes && !item.answer;
  const withdraw = `You declined. It does not count without you. Its signer can run \`engram endorse --withdraw ${item.id}\`.`;
  return [
    lapsed && signal("stale", `You ${did} this, but it has changed since. It is undecided again.`),
    lapsed?.change && wordDiff(lapsed.change),
    item.form && changedElsewhere(item),
    signal("stale", item.obstacle),
    builds && quiet(`It builds on number ${item.needs.join(" and ")}`),
    item.why && quiet(`Your reason: ${item.why}`),
    item.declined && advice(withdraw),
  ];
}

// Each item as it was when its card was drawn.
const drawnFrom = new WeakMap();

function itemCard(item) {
  drawnFrom.set(item, JSON.stringify(item));
  let verdict = item.blocked ? "BLOCKED" : item.verdict;
  if (item.decision === "reject") verdict = "REJECTED";
  const kinds = item.parts?.length > 1 ? badge("team", count(item.parts.length, "change")) : badge(item.type);
  return html(
    "article",
    { class: `card wide item ${item.decision ?? ""}`, id: item.key, tabindex: 0, onkeydown: (e) => onKey(e, item) },
    row(
      html("strong", {}, `${item.n}.`),
      badge(verdict.toLowerCase(), verdict),
      kinds,
      item.visibility && badge(item.visibility),
      item.said_in > 0 && badge("said", `said in ${count(item.said_in, "chat")}`),
      quiet(item.reason, item.proposer && `from ${item.proposer}`, item.origin),
    ),
    partsOf(item).map(itemBody),
    served && workNotes(item),
    served && row(itemActions(item).map(({ label, act, ...looks }) => button(label, act, looks))),
  );
}

function beyondCard() {
  const size = plan.items.filter(isCandidate).length + WINDOW;
  const widen = () => attempt("Planning…", () => replan({ window: size }));
  const words = `${count(plan.beyond, "later candidate is", "later candidates are")} not shown or searched. They come as you sign these.`;
  return html(
    "article",
    { class: "card wide", tabindex: -1 },
    row(quiet(words), button("Show the next ones now", widen)),
  );
}

// The person's work on what is no longer in the queue. It stays until they dismiss it.
function goneCards() {
  const typed = plan.gone.filter((work) => Object.keys(work.fields).length || work.why);
  const decided = plan.gone.filter((work) => !typed.includes(work));
  const card = (works, words, ...children) => {
    const dismiss = () => (works.forEach(takeBack), replanNow());
    const attributes = { class: "card wide gone", tabindex: -1 };
    return () => html("article", attributes, signal("stale", words), children, row(button("Dismiss", dismiss)));
  };
  const all = typed.map((work) =>
    card(
      [work],
      "You typed this, and it was not signed. What it was for has left the queue, or was edited in another tab.",
      Object.entries(work.fields).map(([name, text]) => section(labelOf(name), source(text))),
      work.why && section("Your reason", source(work.why)),
      work.text !== work.fields.text && quiet(`It was for: ${clipped(work.text)}`),
    ),
  );
  const lines = decided.map((work) => quiet(clipped(work.text)));
  const words = "You had decided on these, but they were settled elsewhere, or are on another branch.";
  return decided.length ? [...all, card(decided, words, lines)] : all;
}

function itemActions(item) {
  const toggle = (answer) => () => answerItem(item, item.answer === answer ? "" : answer);
  const actions = item.choices.map(({ word, meaning }, i) => ({
    key: String(i + 1),
    label: capital(meaning),
    pressed: word === item.chosen,
    act: () => chooseFor(item, word),
  }));
  const add = (key, label, act, looks) => actions.push({ key, label, act, ...looks });
  if (item.writes || item.answer === "reject") {
    const looks = { kind: "add", pressed: item.answer === "approve", disabled: !item.writes };
    add("a", item.parts ? "Endorse" : "Approve", toggle("approve"), looks);
  }
  if (item.parts) add("r", "Decline", () => decline(item, !item.declined), { kind: "remove", pressed: item.declined });
  if (isCandidate(item)) add("r", "Reject", toggle("reject"), { kind: "remove", pressed: item.answer === "reject" });
  if (item.answer === "reject" || item.chosen === "archive" || item.why) add("w", "Say why", () => showReason(item));
  if (item.form) {
    add("e", "Edit", () => showEditor(item, "text"));
    add("s", "Re-scope", () => showEditor(item, "applies_to"));
  }
  if (isCandidate(item) && (item.plain_add || (item.verdict !== "ADD" && !item.blocked))) {
    add("n", "Add as new", () => revise(item, { plain_add: !item.plain_add }), { pressed: item.plain_add });
  }
  if (isEdited(item) || (item.form && !isCandidate(item) && !item.choices.length)) {
    const act = () => (!isEdited(item) || confirm("Discard what you typed?")) && (takeBack(item), replanNow());
    add("x", isEdited(item) ? "Discard edit" : "Take back", act);
  }
  return actions;
}

function onKey(event, item) {
  // A key that is held down would approve what nobody has read.
  if (!served || event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  const action = itemActions(item).find(({ key }) => key === event.key.toLowerCase());
  if (!action || action.disabled) return;
  event.preventDefault();
  action.act();
}

// Draws a new plan. Cards that have not changed stay as they are, so that nothing moves under the pointer.
function takePlan(next) {
  const outline = ({ items, notices, gone, beyond }) =>
    JSON.stringify([items.map((item) => [item.key, item.choices.length > 0]), notices, gone, beyond]);
  const before = plan;
  plan = next;
  if (!state.section) return;
  if (outline(before) !== outline(plan) || query.words.length || state.section === "memory")
    draw({ keepPlace: true, keepNotice: true });
  else {
    plan.items.forEach((item, i) => {
      if (drawnFrom.get(before.items[i]) === JSON.stringify(item)) plan.items[i] = before.items[i];
      else redrawCard(item);
    });
    state.found = findCards();
    drawBar();
  }
  drawPreview();
}

function redrawCard(item) {
  const hadFocus = cardOf(item)?.contains(document.activeElement);
  cardOf(item)?.replaceWith(itemCard(item));
  if (hadFocus) cardOf(item).focus({ preventScroll: true });
}

const replanNow = () => replan().catch(complain);

// Records an answer, for the text that the card shows. Returns whether it affects other items.
function decide(item, answer) {
  const changesPlan = [answer, item.answer].includes("reject") || plan.items.some(({ needs }) => needs.length);
  keep({ key: item.key, about: item.text, answer, stamp: answer === "reject" ? item.source : item.stamp });
  if (answer && item.declined) keep({ key: item.key, declined: false });
  Object.assign(item, { answer, decision: answer, lapsed: null, declined: false });
  redrawCard(item);
  drawBar();
  return changesPlan;
}

function answerItem(item, answer) {
  // After a click the page stays still, so that the pointer is not left on another card's button.
  const byKeyboard = !state.byPointer;
  if (decide(item, answer)) replanNow();
  cardOf(item)?.focus({ preventScroll: true });
  if (answer && byKeyboard) moveFocus(1);
}

// The candidates and changed files that match the search, and that nobody has decided on.
const theRest = () =>
  plan.items.filter((item) => item.writes && !item.answer && !item.choices.length && !item.parts && isMatch(item));

function approveTheRest() {
  if (
    theRest()
      .map((item) => decide(item, "approve"))
      .includes(true)
  )
    replanNow();
}

function decline(item, declined) {
  keep({ key: item.key, declined });
  revise(item, {});
}

// Changes what an item would write, so that any answer to it has to be given again.
function revise(item, change) {
  keep({ key: item.key, about: item.text, answer: "", ...change });
  return replanNow();
}

const editItem = (item, fields, base = item.form.base) => revise(item, { base, fields, replaces: item.form.fields });

function takeBack(item) {
  const replaces = item.form?.fields ?? item.fields;
  keep({ key: item.key, answer: "", reason: "", fields: {}, replaces, plain_add: false, choice: "" });
}

// Approves what the person has just asked for, unless the memory is no longer the one that they were looking at.
function approveRequest(seen) {
  const item = itemWithKey(seen.key);
  if (item?.writes && item.source === seen.source && decide(item, "approve")) replanNow();
  return item;
}

async function chooseFor(item, word) {
  // Leaving it for later needs no record, unless an edit is to be signed without the repair.
  const isLater = word === "later";
  await revise(item, { choice: isLater && !isEdited(item) ? "" : word });
  const isDecided = isLater || approveRequest(item)?.answer;
  if (isDecided && !state.byPointer && cardOf(item)?.contains(document.activeElement)) moveFocus(1);
}
