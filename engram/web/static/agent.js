// "What would an agent be told?"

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
      rest.length > 0 && folded(`The next ${number(rest.length)}`, false, html("ul", { class: "told" }, rest.map(line))),
    ),
  );
}

async function ask(question) {
  Object.assign(asked, { question, answer: await call("ask", question) });
}

function askForm() {
  const labels = { prompt: "A prompt", path: "A file that the agent opens" };
  const controls = Object.entries(labels).map(([name, label]) => input(name, { label }, asked[name]));
  const form = html("form", { class: "card wide ask" }, controls, html("button", { class: "button primary", name: "ask" }, "Ask"));
  form.oninput = () => Object.assign(asked, Object.fromEntries(new FormData(form)));
  form.onsubmit = async (event) => {
    event.preventDefault();
    await attempt("Asking…", () => ask({ prompt: asked.prompt, path: asked.path }));
    draw({ keepPlace: true, keepNotice: true });
  };
  return form;
}

function agentCards() {
  const cards = [];
  if (served) cards.push(askForm);
  if (asked.answer?.prompt) cards.push(() => toldList("With that prompt", asked.answer.prompt));
  if (asked.answer?.file) cards.push(() => toldList("On opening that file", asked.answer.file));
  if (asked.answer?.left_out.total) cards.push(() => leftOutList(asked.answer.left_out));
  if (data.start) cards.push(() => toldList("At the start of a chat", data.start));
  if (data.unfit?.length) cards.push(() => unfitList(data.unfit));
  return cards;
}
