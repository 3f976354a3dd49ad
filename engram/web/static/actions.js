// The dialogs of `review --web`: the form, reasons, and signing. A report has none of them.

const PREVIEW_AFTER_MS = 350;
const labelOf = (name) => plan.fields[name].label.replace(/ \(.*/, "");

function input(name, { label, kind, choices = [] }, value, autofocus) {
  let control = html("input", { name, autofocus, autocomplete: "off" });
  if (kind === "text" || kind === "lines")
    control = html("textarea", { name, autofocus, rows: kind === "text" ? 4 : 2 });
  if (choices.length) {
    const options = [...new Set([...choices, value])].map((word) =>
      html("option", { value: word }, word || "as usual"),
    );
    control = html("select", { name, autofocus }, options);
  }
  control.value = value ?? "";
  return html("label", { class: kind === "text" ? "wide" : "" }, html("span", { class: "quiet" }, label), control);
}

// The key of the item whose form is open.
let editing = null;

// Every keystroke goes to `typed`, so there is nothing to save, and nothing to lose by closing.
function showForm(title, item, controls, { typed, done }) {
  const submit = html("button", { class: "button primary" }, "Done", html("kbd", { "aria-hidden": "true" }, "Ctrl ↵"));
  // The preview stays in sight below the fields, where it cannot move them as it grows.
  const foot = html(
    "div",
    { class: "foot wide" },
    html("div", { id: "preview", "aria-live": "polite" }),
    html("div", { class: "notice", role: "alert" }),
    row(submit, quiet("What you type is kept until you sign.")),
  );
  const form = html("form", {}, controls, foot);
  let timer;
  form.oninput = () => {
    typed(Object.fromEntries(new FormData(form)));
    clearTimeout(timer);
    timer = setTimeout(replanNow, PREVIEW_AFTER_MS);
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    clearTimeout(timer);
    if (!(await attempt("Planning…", replan)) || !form.isConnected || !dialog.open) return;
    timer = null;
    const now = itemWithKey(item.key);
    if (now && isEdited(now) && (now.blocked || now.form.clashes.length)) return;
    dialog.close();
    done?.();
  };
  form.onkeydown = (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    form.requestSubmit();
  };
  const dialog = showDialog("editor", html("h2", {}, title), form);
  dialog.onclose = () => {
    if (dialog.open) return;
    if (timer) replanNow();
    clearTimeout(timer);
    if (!document.querySelector("dialog[open]") && !document.activeElement.closest("#items > *"))
      cardOf(item)?.focus({ preventScroll: true });
  };
  editing = item.key;
  drawPreview();
  return form;
}

// At the foot of an open form: the edit as a diff, and what the plan makes of it.
function drawPreview() {
  const place = byId("preview");
  if (!place || !byId("editor").open) return;
  const item = itemWithKey(editing);
  if (plan.gone.some((work) => work.key === editing))
    return refill(place, signal("stale", "This was settled elsewhere. Your words are kept, under Waiting."));
  if (!item || !isEdited(item)) return refill(place);
  refill(
    place,
    signal("contested", item.blocked),
    changedElsewhere(item),
    !item.form.clashes.length && section("Your edit", fieldDiffs(item.form.edit)),
    item.warnings.map((words) => signal("stale", words)),
    item.guards.map((words) => signal("guard", words)),
    replaySection(item.replay),
  );
  // The foot may have grown over the field that is being typed in.
  if (document.activeElement.name) document.activeElement.scrollIntoView({ block: "nearest" });
}

// One form for candidates and memories. `suggested` are values that it starts with, as if they had been typed.
function showEditor(item, focus, suggested = {}) {
  const { base, now } = item.form;
  const values = { ...now, ...item.form.fields, ...suggested };
  const names = Object.keys(plan.fields).filter((name) => name in values);
  const control = (name) => input(name, plan.fields[name], values[name], name === focus);
  const guards = names.filter((name) => plan.fields[name].guards);
  const others = names.filter((name) => !guards.includes(name)).map(control);
  const hasGuard = guards.some((name) => values[name] || name === focus);
  const controls = [
    others,
    folded("A guard, which stops an agent that breaks the rule", hasGuard, html("div", {}, guards.map(control))),
  ];
  const earlier = item.form.fields;
  let fields = earlier;
  // A control may spell a value otherwise than it was given, so only what differs from its first value is an edit.
  const typed = (all) => {
    const replaces = fields;
    const changed = Object.entries(all).filter(([name, value]) => value !== first[name]);
    fields = { ...earlier, ...suggested, ...Object.fromEntries(changed) };
    keep({ key: item.key, about: item.text, answer: "", base, fields, replaces });
    // The form may be opened again before the next plan has come.
    Object.assign(itemWithKey(item.key)?.form ?? {}, { base, fields });
  };
  const done = () => !isCandidate(item) && isEdited(itemWithKey(item.key) ?? {}) && requested(item);
  const title = isCandidate(item) ? `Edit candidate ${item.n}` : "Edit the memory";
  const form = showForm(title, item, controls, { typed, done });
  const first = Object.fromEntries(new FormData(form));
  if (Object.keys(suggested).length) form.oninput();
}

// `choice` is what the reason is for, if that is not chosen yet.
function showReason(item, choice) {
  const label = isCandidate(item) ? "Why you reject it" : "Why it no longer holds";
  // The reason is written into an archived memory, so an earlier yes does not cover it.
  const change = isCandidate(item) ? {} : { answer: "", choice };
  const typed = ({ reason }) => {
    keep({ key: item.key, about: item.text, reason, ...change });
    (itemWithKey(item.key) ?? item).why = reason;
  };
  const done = async () => !isCandidate(item) && (await revise(item, { choice }), requested(item));
  const controls = [
    html("div", { class: "wide" }, source(item.text)),
    input("reason", { label, kind: "text" }, item.why, true),
  ];
  showForm(isCandidate(item) ? "Reject it" : "Archive it", item, controls, { typed, done });
}

// A change to a memory joins the queue, and is signed with the rest.
function requested(seen) {
  const item = approveRequest(seen);
  if (!item) return;
  byId("detail").close();
  const where = item.choices.length ? "Stale or contested" : "Waiting";
  let notice = signal("update", "That waits in the queue until you sign.");
  if (!item.answer)
    notice = signal("stale", item.blocked ?? `That is kept, and not yet approved. See it under ${where}.`);
  refill(byId("notice"), notice);
}

// Calls `act` with a memory as the store has it now.
function withMemory(id, act) {
  return attempt("Opening…", async () => {
    await sending;
    await act(await call("form", { id }));
  });
}

const editMemory = (id, focus = "text", suggest) =>
  withMemory(id, (item) => showEditor(item, focus, suggest?.({ ...item.form.now, ...item.form.fields })));

function memoryActions(memory) {
  const { id, lifecycle, upstream } = memory;
  if (!served || lifecycle !== "active" || upstream) return null;
  const queued = itemWithKey(`memory:${id}`);
  const confirmIt = async (item) => {
    await revise(item, { choice: "confirm" });
    // The text that they confirm is the one in front of them.
    requested(item.text === memory.text ? item : { ...item, source: null });
  };
  const archiveIt = (item) => showReason(item, "archive");
  return [
    queued && isEdited(queued) && section("Your edit, not yet signed", fieldDiffs(queued.form.edit)),
    row(
      button("Edit", () => editMemory(id), { pressed: Boolean(queued && isEdited(queued)) }),
      memory.staleness_signal &&
        button("Confirm", () => withMemory(id, confirmIt), { pressed: queued?.chosen === "confirm" }),
      button("Archive", () => withMemory(id, archiveIt), { pressed: queued?.chosen === "archive" }),
    ),
  ];
}

async function dismissConflict(conflict) {
  await call("dismiss", { id: conflict.id });
  await replan();
}

// Signing

function drawBar() {
  if (!served) return;
  const [approved, rejected] = [decidedAs("approve").length, decidedAs("reject").length];
  const left = plan.items.filter((item) => !item.decision && !item.declined).length + plan.beyond;
  if (!byId("tally")) {
    const rest = button("Approve the rest", approveTheRest, { id: "rest" });
    const sign = button("Sign…", () => showSigning(), { id: "sign", key: "g", kind: "primary" });
    refill(byId("bar"), html("span", { id: "tally", role: "status" }), row(rest, button("Finish", finish), sign));
  }
  refill(byId("tally"), `${number(approved)} approved · ${number(rejected)} rejected · ${number(left)} undecided`);
  byId("rest").hidden = state.section !== "waiting" || !theRest().length;
  byId("sign").disabled = !approved && !rejected;
  byId("bar").hidden = false;
}

function wholeNotes(notes) {
  const publish = (whole_notes) => async () => {
    const approved = decidedAs("approve");
    if (!(await attempt("Planning…", () => replan({ whole_notes })))) return;
    // Only the evidence has changed, and the dialog lists it before anything is signed.
    const wording = (item) => JSON.stringify([item.source, item.verdict, item.target, item.text]);
    for (const seen of approved) {
      const item = itemWithKey(seen.key);
      if (item?.writes && wording(item) === wording(seen)) decide(item, "approve");
    }
    showSigning();
  };
  if (plan.excerpt)
    return row(advice("Only the supporting lines are published."), button("Publish whole notes", publish(true)));
  return notes.map((note) => [
    signal(
      "stale",
      `This publishes the whole of ${note.origin} in git, with ${count(note.other_lines, "other line")}.`,
    ),
    row(button("Publish only the supporting lines", publish(false))),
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
  const part = (each) => [
    html("div", { class: "source lead" }, each.text),
    each.replaces.map((text) => [quiet("It replaces"), html("div", { class: "source replaced" }, text)]),
    each.change && !each.replaces.length && !each.form?.edit.text && wordDiff(each.change),
    isEdited(each) && each.chosen !== "archive" && [quiet("Your edit"), fieldDiffs(each.form.edit)],
    each.guards.map((words) => signal("guard", words)),
    facts(each.details),
    each.published.length > 0 && [quiet("Published with it, as evidence"), each.published.map(source)],
  ];
  return html(
    "section",
    { class: "signed" },
    row(
      html("strong", {}, `${item.n}.`),
      badge(item.verdict.toLowerCase(), item.verdict),
      quiet(item.audience && `For ${item.audience}`, item.chosen === "archive" && item.why),
    ),
    partsOf(item).map(part),
    folded(count(item.files.length, "whole file"), false, item.files.map(signedFile)),
  );
}

function destinations(approved) {
  const places = [];
  const branch = plan.branch === "HEAD" ? "on no branch, since HEAD is detached" : `on the branch \`${plan.branch}\``;
  if (approved.some((item) => !item.personal)) places.push(`The commit goes ${branch}.`);
  if (approved.some((item) => item.personal)) places.push("What is only for you is committed to your personal store.");
  return places.length > 0 && html("p", {}, withCode(places.join(" ")));
}

async function showSigning({ message, focusSign } = {}) {
  const title = html("h2", {}, "What you are signing");
  const notice = html("div", { class: "notice", role: "alert" });
  const dialog = showDialog("signing", title, notice);
  // Until the list is there, Enter must neither sign nor close.
  dialog.focus();
  if (!(await attempt("Planning…", replan)) || !notice.isConnected || !dialog.open) return;

  const { seal, branch } = plan;
  const [approved, rejected] = [decidedAs("approve"), decidedAs("reject")];
  const rejection = (item) => html("li", {}, source(item.text), item.why && quiet(`Your reason: ${item.why}`));
  const leftOut = plan.items.filter((item) => item.lapsed || (item.answer && !item.decision));
  const unsigned = plan.items.filter((item) => isEdited(item) && !item.decision && !leftOut.includes(item));
  const numbers = (items) => items.map((item) => item.n).join(", ");
  const isOneCommit = new Set(approved.map((item) => item.personal)).size === 1;
  const commits = isOneCommit ? "as one commit" : "as one commit to each store";
  const rejections = rejected.length ? `, and reject ${number(rejected.length)}` : "";
  const label = approved.length ? `Sign ${count(approved.length, "change")} ${commits}${rejections}` : "Reject them";
  const sign = button(label, () => signDraft(sign, { seal, branch }), { kind: "primary" });
  const list = html(
    "div",
    { class: "files", tabindex: 0, autofocus: !focusSign },
    approved.map(signedItem),
    rejected.length > 0 && section("To be rejected", html("ul", { class: "rejections" }, rejected.map(rejection))),
  );
  sign.autofocus = Boolean(focusSign);
  showDialog(
    "signing",
    title,
    signal("contested", message),
    leftOut.length > 0 &&
      signal("stale", `Left out, since it changed or waits for another: number ${numbers(leftOut)}.`),
    plan.gone.some((work) => work.answer) && signal("stale", "Some of what you decided was settled elsewhere."),
    wholeNotes(plan.notes.filter((note) => approved.some((item) => item.note === note.id))),
    list,
    unsigned.length > 0 && advice(`Your edit of number ${numbers(unsigned)} is not approved. It is kept for later.`),
    destinations(approved),
    notice,
    approved.length || rejected.length ? row(sign) : advice("Nothing is left to sign."),
  );
}

async function signDraft(sign, request) {
  if (sign.ariaDisabled) return;
  // It keeps the focus, so a second Enter does nothing at all.
  sign.ariaDisabled = "true";
  refill(
    noticePlace(),
    signal("update", "Signing. If your key needs a passphrase or a touch, the terminal asks for it…"),
  );
  const answer = await call("sign", request).catch((error) => ({
    message: `${error.message} To see whether it was signed, run \`engram log\`.`,
    receipts: [],
  }));
  if (answer.outcome === "changed") return showSigning({ message: answer.message });

  const failure = await replan().catch((error) => error);
  byId("signing").close();
  const worked = ["written", "nothing"].includes(answer.outcome);
  refill(byId("notice"), signal(worked ? "add" : "contested", answer.message), signal("contested", failure?.message));
  restoreFocus();
  if (failure) return;
  await fetchContents();
  // What was written, as the new receipts have it.
  const written = data.approvals.filter(({ receipt }) => answer.receipts.includes(receipt)).flatMap((a) => a.changes);
  const line = ({ id, action }) => html("li", {}, badge(action, DONE[action]), " ", link(id));
  if (written.length && written.length <= CHANGES_SHOWN)
    byId("notice").append(html("ul", { class: "nearest written" }, written.map(line)));
}

function finish() {
  return attempt("Finishing…", async () => {
    await sending;
    await sendOutbox();
    const { kept } = await call("finish");
    const later = `Your unsigned work on ${count(kept, "item")} is kept for the next \`engram review --web\`.`;
    const words = html("p", {}, "The review has ended. You can close this tab.");
    refill(document.body, html("div", { class: "empty" }, kept > 0 && signal("update", later), words));
    removeEventListener("keydown", onPageKey);
    removeEventListener("popstate", route);
  });
}
