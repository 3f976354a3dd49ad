// What an agent would be told, and what the guards have done.

const UNFIT_SHOWN = 200;
const LEFT_OUT_SHOWN = 10;
const asked = { prompt: "", path: "", question: null, answer: null };

function toldList(title, told) {
  const line = (entry) =>
    html("li", {}, link(entry.id, clipped(entry.text)), quiet(entry.reason, count(entry.tokens, "token")));
  const heading = `${title}: ${count(told.entries.length, "memory", "memories")}, ${count(told.tokens, "token")}`;
  const exact = told.text && folded("The exact words", false, source(told.text));
  const list = told.entries.length ? html("ul", { class: "told" }, told.entries.map(line)) : advice("Nothing is said.");
  return html("article", { class: "card wide" }, section(heading, list, exact));
}

function unfitList(rules) {
  const lines = rules.slice(0, UNFIT_SHOWN).map((id) => html("li", {}, row(link(id), fixButton(id, "load"))));
  const how =
    "They come only when a prompt or a file calls for them. `load: always` puts one first; `load: matched` frees its room.";
  const title = `${count(rules.length, "standing rule does", "standing rules do")} not fit at the start`;
  const rest = rules.length > UNFIT_SHOWN && quiet(`… and ${number(rules.length - UNFIT_SHOWN)} more`);
  return html(
    "article",
    { class: "card wide" },
    section(title, advice(how), html("ul", { class: "told" }, lines), rest),
  );
}

// Opens a memory's form at the field that decides whether it is told, with the likely fix already typed.
function fixButton(id, field, path) {
  if (!served || !field || memories.get(id)?.upstream) return null;
  const suggest = {
    applies_to: (values) => (path ? { applies_to: `${values.applies_to}, ${path}` } : {}),
    load: () => ({ load: "always" }),
  };
  const labels = {
    applies_to: path ? "Apply it to this file too" : "Change its files",
    load: "Tell it first in every chat",
    triggers: "Add words that call for it",
    valid_until: "Change its date",
  };
  return button(labels[field], () => editMemory(id, field, suggest[field]), { kind: "link quiet" });
}

function leftOutList({ entries, total, path }) {
  const line = ({ id, text, reason, fix }) =>
    html("li", {}, link(id, clipped(text)), row(quiet(reason), fixButton(id, fix, path)));
  const [near, rest] = [entries.slice(0, LEFT_OUT_SHOWN), entries.slice(LEFT_OUT_SHOWN)];
  return html(
    "article",
    { class: "card wide" },
    section(
      `Left out: ${count(total, "memory", "memories")}, the closest first`,
      html("ul", { class: "told" }, near.map(line)),
      rest.length > 0 &&
        folded(`The next ${number(rest.length)}`, false, html("ul", { class: "told" }, rest.map(line))),
    ),
  );
}

async function ask(question) {
  Object.assign(asked, { question, answer: await call("ask", question) });
}

function askForm() {
  const labels = { prompt: "A prompt", path: "A file that the agent opens" };
  const controls = Object.entries(labels).map(([name, label]) => input(name, { label }, asked[name]));
  const form = html(
    "form",
    { class: "card wide ask" },
    controls,
    html("button", { class: "button primary", name: "ask" }, "Ask"),
  );
  form.oninput = () => Object.assign(asked, Object.fromEntries(new FormData(form)));
  form.onsubmit = async (event) => {
    event.preventDefault();
    await attempt("Asking…", () => ask({ prompt: asked.prompt, path: asked.path }));
    draw({ keepPlace: true, keepNotice: true });
  };
  return form;
}

// A rule that agents mostly override either stops the wrong things, or should not be theirs to override.
function overriddenFix({ id, usage, upstream }) {
  if (!usage?.mostly_overridden) return null;
  const narrow = () =>
    withMemory(id, (item) => {
      const guarded = Object.keys(plan.fields).find((name) => plan.fields[name].guards && item.form.now[name]);
      showEditor(item, guarded ?? "guard_commands");
    });
  const block = () => editMemory(id, "guard_action", () => ({ guard_action: "block" }));
  return [
    signal("stale", `Agents overrode ${number(usage.overridden)} of its ${count(usage.stopped, "stop")}.`),
    served && !upstream && row(button("Narrow its guard", narrow), button("Make it block", block)),
  ];
}

function stopsByWeek(weeks) {
  const most = Math.max(...weeks.map((week) => week.stopped));
  const column = ({ start, stopped, overridden }) => {
    const day = new Date(`${start}T12:00`).toLocaleDateString(undefined, { month: "short", day: "numeric" });
    const label = `Week of ${day}: ${count(stopped, "stop")}, ${number(overridden)} overridden`;
    const bar = (kind, n, below) => svg("rect", { class: kind, y: most - below - n, width: 1, height: n });
    const shape = { viewBox: `0 0 1 ${most}`, preserveAspectRatio: "none", "aria-hidden": "true" };
    return html(
      "div",
      { role: "img", "aria-label": label, title: label },
      svg("svg", shape, bar("add", stopped - overridden, 0), bar("stale", overridden, stopped - overridden)),
      html("strong", {}, number(stopped)),
      quiet(day),
    );
  };
  const legend = row(quiet("Stops by week"), badge("add", "heeded"), badge("stale", "overridden"));
  return (
    most > 0 && html("figure", {}, html("figcaption", {}, legend), html("div", { class: "chart" }, weeks.map(column)))
  );
}

function usageCard() {
  const weight = ({ usage }) => (usage.mostly_overridden ? Infinity : usage.stopped);
  const stoppers = data.memories.filter(({ usage }) => usage?.stopped).sort((a, b) => weight(b) - weight(a) || 0);
  const line = (memory) =>
    html("li", {}, link(memory.id, clipped(memory.text)), quiet(memory.usage.summary), overriddenFix(memory));
  const totals = html("div", {}, html("p", {}, data.usage.summary), stopsByWeek(data.usage.weeks));
  const rules = html("ul", { class: "told" }, stoppers.map(line));
  return html(
    "article",
    { class: "card wide usage" },
    section("On this machine", html("div", { class: "beside" }, totals, rules)),
  );
}

function agentCards() {
  const cards = [];
  if (served) cards.push(askForm);
  if (asked.answer?.prompt) cards.push(() => toldList("With that prompt", asked.answer.prompt));
  if (asked.answer?.file) cards.push(() => toldList("On opening that file", asked.answer.file));
  if (asked.answer?.left_out.total) cards.push(() => leftOutList(asked.answer.left_out));
  if (data.memories.some((memory) => memory.usage)) cards.push(usageCard);
  if (data.start) cards.push(() => toldList("At the start of a chat", data.start));
  if (data.unfit?.length) cards.push(() => unfitList(data.unfit));
  return cards;
}
