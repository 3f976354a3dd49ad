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
  { name: "anchors", label: "Anchors (one to a line)", lines: 1 },
  { name: "guard_commands", label: "Guarded commands (one to a line)", lines: 1 },
  { name: "guard_paths", label: "Guarded files (globs, with commas)" },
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
  const submit = html(
    "button",
    { class: "button primary" },
    "Preview",
    html("kbd", { "aria-hidden": "true" }, "Ctrl ↵"),
  );
  const form = html("form", {}, controls, html("div", { class: "notice wide", role: "alert" }), row(submit));
  const before = new FormData(form);
  form.onsubmit = (event) => {
    event.preventDefault();
    save(Object.fromEntries([...new FormData(form)].filter(([name, value]) => value !== before.get(name))));
  };
  form.addEventListener(
    "keydown",
    (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && form.requestSubmit(),
  );
  showDialog("editor", html("h2", {}, title), form);
}

// A change to a memory joins the queue as an item, and is signed with the rest.
async function request(action, id, text = "") {
  const key = `memory:${id}`;
  const planned = async () => {
    await revise((next) => (next.actions[key] = { action, id, text }));
    const item = plan.items.find((item) => item.key === key);
    if (item.writes) return decide(item, "approve");
    await revise((next) => delete next.actions[key]);
    throw new Error(item.blocked ?? "That changes nothing.");
  };
  if (!(await attempt("Planning…", planned))) return;
  byId("editor").close();
  byId("detail").close();
  draw({ keepPlace: true });
  refill(byId("notice"), signal("update", "That waits in the queue until you sign."));
}

async function editMemory(id) {
  const earlier = draft.actions[`memory:${id}`];
  const content = earlier?.action === "update" ? earlier.text : (await call("file", { id })).content;
  const save = (changed) => (changed.content ? request("update", id, changed.content) : byId("editor").close());
  showForm("Edit the memory", [{ name: "content", label: "Its whole file", lines: 22 }], { content }, "content", save);
}

function archiveMemory(id) {
  const fields = [{ name: "reason", label: "Why it no longer holds", lines: 2 }];
  showForm("Archive it", fields, {}, "reason", ({ reason }) => request("archive", id, reason));
}

function memoryActions({ id, lifecycle, upstream }) {
  if (!served || lifecycle !== "active" || upstream) return null;
  const pressed = (action) => ({ pressed: draft.actions[`memory:${id}`]?.action === action });
  return row(
    button("Edit", () => attempt("Opening…", () => editMemory(id)), pressed("update")),
    button("Confirm", () => request("confirm", id), pressed("confirm")),
    button("Archive", () => archiveMemory(id), pressed("archive")),
  );
}

async function dismissConflict(conflict) {
  await call("dismiss", { id: conflict.id });
  plan = await call("plan", { ...revisionsOf(draft), afresh: true });
}

// Signing

function drawBar() {
  if (!served) return;
  const [approved, rejected] = [decidedAs("approve").length, decidedAs("reject").length];
  const left = plan.items.length + plan.beyond - approved - rejected;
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
    for (const item of plan.items)
      if (approved.has(item.key) && before.get(item.key) === item.wording) decide(item, "approve");
    showSigning();
  };
  if (draft.excerpt)
    return row(
      advice("Only the supporting lines are published."),
      button("Publish whole notes", () => setExcerpt(false)),
    );
  return notes.map((note) => [
    signal(
      "stale",
      `This publishes the whole of ${note.origin} in git, with ${count(note.other_lines, "other line")}.`,
    ),
    html("details", {}, html("summary", {}, "Read the note"), source(note.text)),
    row(button("Publish only the supporting lines", () => setExcerpt(true))),
  ]);
}

function signedFile({ path, content }) {
  return html(
    "figure",
    {},
    html("figcaption", {}, quiet(path)),
    content === null ? advice("Removed.") : source(content),
  );
}

function signedItem(item) {
  const heading = row(
    html("strong", {}, `${item.n}.`),
    badge(item.verdict.toLowerCase(), item.verdict),
    quiet(item.target),
  );
  const files = html(
    "details",
    {},
    html("summary", {}, count(item.files.length, "whole file")),
    item.files.map(signedFile),
  );
  return html(
    "section",
    {},
    heading,
    source(item.text),
    item.guards.map((words) => signal("guard", words)),
    files,
  );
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
    html("div", { class: "files", tabindex: 0 }, approved.map(signedItem)),
    rejected.length > 0 &&
      advice(`${count(rejected.length, "candidate")} will be rejected. The undecided keep waiting.`),
    html("div", { class: "notice", role: "alert" }),
    row(sign, quiet(`digest ${plan.digest}`)),
  );
}

async function signDraft(approved, rejected) {
  const keys = (items) => items.map((item) => item.key);
  const signing = { ...revisionsOf(draft), digest: plan.digest, approve: keys(approved), reject: keys(rejected) };
  let answer;
  const label = "Signing. If your key needs a passphrase or a touch, the terminal asks for it…";
  if (!(await attempt(label, async () => (answer = await call("sign", signing))))) return;
  plan = answer.plan;
  if (answer.done) forget([...signing.approve, ...signing.reject]);
  byId("signing").close();
  draw();
  refill(byId("notice"), signal(answer.done ? "add" : "contested", answer.message));
  if (answer.ended) showEnd(answer.message);
  else await fetchContents();
}

async function finish() {
  const unsigned = decidedAs("approve").length + decidedAs("reject").length;
  if (unsigned && !confirm(`${count(unsigned, "decision")} would be lost. Finish anyway?`)) return;
  if (await attempt("Finishing…", () => call("finish"))) showEnd("");
}

function showEnd(message) {
  const ending = html(
    "div",
    { class: "empty" },
    signal("add", message),
    html("p", {}, "The review has ended. You can close this tab."),
  );
  refill(document.body, ending);
}
