// The actions of `review --web`: forms, choices on a memory, and signing. A report has none of them.

const CANDIDATE_FIELDS = [
  { name: "text", label: "Text", lines: 5 },
  { name: "type", label: "Type", choices: ["rule", "skill", "knowledge"] },
  { name: "scope", label: "Who may read it", choices: ["team", "public", "private", "global"] },
  { name: "applies_to", label: "Applies to (globs, with commas)" },
  { name: "load", label: "Load", choices: ["", "always", "matched"] },
  { name: "context", label: "Context" },
  { name: "key", label: "Key" },
  { name: "tags", label: "Tags" },
  { name: "triggers", label: "Triggers" },
  { name: "supersedes", label: "Supersedes (an id)" },
  { name: "anchor", label: "Anchors (one to a line)", lines: 1 },
  { name: "guard_command", label: "Guarded commands (one to a line)", lines: 1 },
  { name: "guard_path", label: "Guarded files (globs, with commas)" },
  { name: "guard_text", label: "Guarded text (one to a line)", lines: 1 },
  { name: "guard_action", label: "A guard will", choices: ["", "remind", "block"] },
];

function input({ name, label, lines, choices }, value, autofocus) {
  let control = html("input", { name, autofocus, autocomplete: "off" });
  if (lines) control = html("textarea", { name, autofocus, rows: lines });
  if (choices) {
    const options = choices.map((choice) => html("option", { value: choice }, choice || "as usual"));
    control = html("select", { name, autofocus }, options);
  }
  control.value = value ?? "";
  return html("label", { class: lines > 1 ? "wide" : "" }, html("span", { class: "quiet" }, label), control);
}

// `save` gets only what was changed.
function showForm(title, fields, values, focus, save) {
  const controls = fields.map((field) => input(field, values[field.name], field.name === focus));
  const submit = html("button", { class: "button primary" }, "Preview", html("kbd", { "aria-hidden": "true" }, "Ctrl ↵"));
  const form = html("form", {}, controls, html("div", { class: "notice wide", role: "alert" }), row(submit));
  const before = new FormData(form);
  form.onsubmit = (event) => {
    event.preventDefault();
    save(Object.fromEntries([...new FormData(form)].filter(([name, value]) => value !== before.get(name))));
  };
  form.onkeydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && form.requestSubmit();
  showDialog("editor", html("h2", {}, title), form);
}

// A choice joins the queue as an item, and is signed with the rest.
async function choose(id, action) {
  const key = `memory:${id}`;
  const worked = await attempt("Planning…", () => revise((next) => (next.actions[key] = action)));
  if (!worked) return;
  const item = plan.items.find((planned) => planned.key === key);
  if (item?.writes) decide(item, "approve");
  byId("editor").close();
  byId("detail").close();
  draw({ keepPlace: true });
  if (item?.blocked) refill(byId("notice"), signal("contested", item.blocked));
}

function choiceButton(id, { choice, label }, extra = {}) {
  const chosen = draft.actions[`memory:${id}`];
  const pressed = chosen?.choice === choice && chosen.keep === extra.keep;
  let act = () => choose(id, { choice, ...extra });
  if (choice === "archive") {
    const save = ({ reason }) => choose(id, { choice, reason });
    act = () => showForm("Archive it", [{ name: "reason", label: "Why it no longer holds", lines: 2 }], {}, "reason", save);
  }
  if (choice === "edit") act = () => attempt("Opening…", () => editMemory(id));
  return button(label, act, { pressed });
}

async function editMemory(id) {
  const { content } = draft.actions[`memory:${id}`]?.content ? draft.actions[`memory:${id}`] : await call("file", { id });
  const save = (changed) => (changed.content ? choose(id, { choice: "edit", ...changed }) : byId("editor").close());
  showForm("Edit the memory", [{ name: "content", label: "Its whole file", lines: 22 }], { content }, "content", save);
}

function memoryActions(memory) {
  if (!served || memory.lifecycle !== "active" || memory.upstream) return null;
  const choices = [...(memory.choices ?? []), { choice: "edit", label: "Edit" }, { choice: "archive", label: "Archive" }];
  return row(choices.map((choice) => choiceButton(memory.id, choice)));
}

// Signing

function drawBar() {
  if (!served) return;
  const [approved, rejected] = [decidedAs("approve").length, decidedAs("reject").length];
  const left = plan.items.length - approved - rejected;
  const sign = button("Sign…", showSigning, { key: "g", kind: "primary" });
  sign.disabled = !approved && !rejected;
  const tally = `${number(approved)} approved · ${number(rejected)} rejected · ${number(left)} undecided`;
  refill(byId("bar"), html("span", { role: "status" }, tally), row(button("Finish", finish), sign));
  byId("bar").hidden = false;
}

function wholeNotes(notes) {
  const setExcerpt = async (excerpt) => {
    const approved = new Set(decidedAs("approve").map((item) => item.key));
    const before = new Map(plan.items.map((item) => [item.key, item.wording]));
    if (!(await attempt("Planning…", () => revise((next) => (next.excerpt = excerpt))))) return;
    // Only the evidence has changed, and the new files are shown before anything is signed.
    for (const item of plan.items) if (approved.has(item.key) && before.get(item.key) === item.wording) decide(item, "approve");
    showSigning();
  };
  if (draft.excerpt) return row(advice("Only the supporting lines are published."), button("Publish whole notes", () => setExcerpt(false)));
  return notes.map((note) => [
    signal("stale", `This publishes the whole of ${note.origin} in git, with ${count(note.other_lines, "other line")}.`),
    html("details", {}, html("summary", {}, "Read the note"), source(note.text)),
    row(button("Publish only the supporting lines", () => setExcerpt(true))),
  ]);
}

function signedFile({ path, content }) {
  return html("figure", {}, html("figcaption", {}, quiet(path)), content === null ? advice("Removed.") : source(content));
}

function showSigning() {
  const [approved, rejected] = [decidedAs("approve"), decidedAs("reject")];
  if (!approved.length && !rejected.length) return;
  const notes = plan.notes.filter((note) => approved.some((item) => item.note === note.id));
  const label = approved.length ? `Sign ${count(approved.length, "change")} as one commit` : "Reject them";
  const sign = button(label, () => signDraft(approved, rejected), { kind: "primary" });
  sign.autofocus = true;
  showDialog(
    "signing",
    html("h2", {}, "What you are signing"),
    wholeNotes(notes),
    html("div", { class: "files", tabindex: 0 }, approved.flatMap((item) => item.files).map(signedFile)),
    rejected.length > 0 && advice(`${count(rejected.length, "candidate")} will be rejected. The undecided keep waiting.`),
    html("div", { class: "notice", role: "alert" }),
    row(sign, quiet(`digest ${plan.digest}`)),
  );
}

async function signDraft(approved, rejected) {
  const keys = (items) => items.map((item) => item.key);
  const request = { ...revisionsOf(draft), digest: plan.digest, approve: keys(approved), reject: keys(rejected) };
  let answer;
  const label = "Signing. If your key needs a passphrase or a touch, the terminal asks for it…";
  if (!(await attempt(label, async () => (answer = await call("sign", request))))) return;
  plan = answer.plan;
  if (answer.done) {
    draft = { ...draft, ...answer.revisions, decided: {} };
    keepDraft();
  }
  byId("signing").close();
  draw();
  refill(byId("notice"), signal(answer.done ? "add" : "contested", answer.message));
  if (answer.ended) showEnd(answer.message);
  else await fetchContents();
}

async function finish() {
  const unsigned = decidedAs("approve").length + decidedAs("reject").length;
  if (unsigned && !confirm(`${count(unsigned, "decision")} would be dropped unsigned. Finish anyway?`)) return;
  if (await attempt("Finishing…", () => call("finish"))) showEnd("");
}

function showEnd(message) {
  const ending = html("div", { class: "empty" }, signal("add", message), html("p", {}, "The review has ended. You can close this tab."));
  refill(document.body, ending);
}
