// "What would an agent be told?"

const UNFIT_SHOWN = 200;
const asked = { prompt: "", path: "", answer: null };

function toldList(title, told) {
  const line = (entry) =>
    html("li", {}, link(entry.id, clipped(entry.text)), quiet(entry.reason, count(entry.tokens, "token")));
  const heading = `${title}: ${count(told.entries.length, "memory", "memories")}, ${count(told.tokens, "token")}`;
  const exact = told.text && html("details", {}, html("summary", {}, "The exact words"), source(told.text));
  const list = told.entries.length ? html("ul", { class: "told" }, told.entries.map(line)) : advice("Nothing is said.");
  return html("article", { class: "card wide" }, section(heading, list, exact));
}

function unfitList(rules) {
  const lines = rules.slice(0, UNFIT_SHOWN).map((id) => html("li", {}, link(id)));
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

function askForm() {
  const fields = [
    { name: "prompt", label: "A prompt" },
    { name: "path", label: "A file that the agent opens" },
  ];
  const controls = fields.map((field) => input(field, asked[field.name]));
  const form = html("form", { class: "card wide ask" }, controls, html("button", { class: "button primary" }, "Ask"));
  form.onsubmit = async (event) => {
    event.preventDefault();
    const question = Object.fromEntries(new FormData(form));
    await attempt("Asking…", async () => Object.assign(asked, question, { answer: await call("ask", question) }));
    draw({ keepNotice: true });
    document.querySelector(".ask input").focus();
  };
  return form;
}

function agentCards() {
  const cards = [];
  if (served) cards.push(askForm);
  if (asked.answer?.prompt) cards.push(() => toldList("With that prompt", asked.answer.prompt));
  if (asked.answer?.file) cards.push(() => toldList("On opening that file", asked.answer.file));
  if (data.start) cards.push(() => toldList("At the start of a chat", data.start));
  if (data.unfit?.length) cards.push(() => unfitList(data.unfit));
  return cards;
}
