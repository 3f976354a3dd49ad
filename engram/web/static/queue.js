// The queue: each candidate beside its proof, and beside what it would change.

const SPEAKERS = {
  person: "The person said",
  assistant: "The agent said",
  tool: "Tool output or pasted text",
  note: "The note says",
};

const itemText = (item) => [item.text, item.type, item.verdict, item.proposer, item.origin, item.details, item.key];
const cardOf = (item) => byId(`item-${item.n}`);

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

function nearestList(item) {
  const line = (near) => {
    const replace = () => editItem(item, { supersedes: near.id });
    const offer =
      served &&
      item.fields &&
      html("button", { class: "link quiet", type: "button", onclick: replace }, "Supersede it");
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

function besideItem(item) {
  return [
    item.change && section(["It would change ", link(item.target ?? item.id, "this memory")], wordDiff(item.change)),
    item.quotes.length > 0 && section("Proof", item.quotes.map(quoteFigure)),
    item.made_stale.length > 0 &&
      section(
        "It would make stale",
        html(
          "ul",
          {},
          item.made_stale.map((id) => html("li", {}, link(id))),
        ),
      ),
    item.nearest.length > 0 && !item.choices.length && nearestList(item),
  ].filter(Boolean);
}

function itemCard(item) {
  const decision = decisionOn(item);
  const beside = besideItem(item);
  const verdict = item.blocked ? "BLOCKED" : item.verdict;
  const own = [
    item.file_diff ? fileDiff(item.file_diff) : html("div", { class: "source lead" }, marked(item.text)),
    signal("contested", item.blocked),
    item.guards.map((words) => signal("guard", words)),
    item.warnings.map((words) => signal("stale", words)),
    facts(item.details),
  ];
  return html(
    "article",
    { class: `card wide item ${decision ?? ""}`, id: `item-${item.n}`, tabindex: 0, onkeydown: (e) => onKey(e, item) },
    row(
      html("strong", {}, `${item.n}.`),
      badge(verdict.toLowerCase(), verdict),
      badge(item.type),
      item.visibility && badge(item.visibility),
      quiet(item.reason, item.proposer && `from ${item.proposer}`, item.origin),
    ),
    html("div", { class: beside.length ? "beside" : "" }, html("div", {}, own), html("div", {}, beside)),
    served && row(itemActions(item).map(({ label, act, ...looks }) => button(label, act, looks))),
  );
}

function beyondCard() {
  const widen = async () => {
    const wider = { ...draft, window: draft.window + WINDOW };
    const planned = async () => (plan = await call("plan", { ...revisionsOf(wider), afresh: true }));
    if (!(await attempt("Planning…", planned))) return;
    draft = wider;
    keepDraft();
    draw({ keepPlace: true });
  };
  const words = `${count(plan.beyond, "later candidate is", "later candidates are")} not shown or searched. They come as you sign these.`;
  return html(
    "article",
    { class: "card wide", tabindex: -1 },
    row(quiet(words), button("Show the next ones now", widen)),
  );
}

function itemActions(item) {
  const decision = decisionOn(item);
  const toggle = (answer) => () => answerItem(item, decision === answer ? undefined : answer);
  const actions = item.choices.map(({ word, meaning }, i) => ({
    key: String(i + 1),
    label: capital(meaning),
    pressed: word === item.chosen,
    act: () => chooseFor(item, word),
  }));
  if (item.writes) {
    actions.push({ key: "a", label: "Approve", kind: "add", pressed: decision === "approve", act: toggle("approve") });
  }
  if (item.rejectable) {
    actions.push({ key: "r", label: "Reject", kind: "remove", pressed: decision === "reject", act: toggle("reject") });
  }
  if (item.fields) {
    actions.push({ key: "e", label: "Edit", act: () => showEditor(item, "text") });
    actions.push({ key: "s", label: "Re-scope", act: () => showEditor(item, "applies_to") });
  }
  const overruled = draft.plain_adds.includes(item.key);
  if (item.fields && (overruled || (item.verdict !== "ADD" && !item.blocked))) {
    const change = (next) => {
      next.plain_adds = overruled ? next.plain_adds.filter((key) => key !== item.key) : [...next.plain_adds, item.key];
    };
    actions.push({ key: "n", label: "Add as new", pressed: overruled, act: () => replan(item, change) });
  }
  if (Object.hasOwn(draft.actions, item.key)) {
    actions.push({ key: "x", label: "Take back", act: () => replan(item, (next) => delete next.actions[item.key]) });
  }
  return actions;
}

function onKey(event, item) {
  // A key that is held down would approve what nobody has read.
  if (!served || event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  const action = itemActions(item).find(({ key }) => key === event.key.toLowerCase());
  if (!action) return;
  event.preventDefault();
  action.act();
}

function answerItem(item, answer) {
  decide(item, answer);
  cardOf(item).replaceWith(itemCard(item));
  cardOf(item).focus({ preventScroll: true });
  drawBar();
  if (answer) moveFocus(1);
}

async function replan(item, change) {
  const worked = await attempt("Planning…", () => revise(change));
  if (!worked) return;
  byId("editor").close();
  draw({ keepPlace: true });
  const again = plan.items.find(({ key }) => key === item.key);
  if (again) cardOf(again)?.focus();
  return again;
}

async function chooseFor(item, word) {
  const again = await replan(item, (next) => (next.choices[item.key] = word));
  if (again?.writes) answerItem(again, "approve");
}

function editItem(item, fields) {
  return replan(item, (next) => (next.edits[item.key] = { ...next.edits[item.key], ...fields }));
}

function showEditor(item, focus) {
  const save = (fields) => editItem(item, fields);
  showForm(`Edit candidate ${item.n}`, CANDIDATE_FIELDS, item.fields, focus, save);
}
