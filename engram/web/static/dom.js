// Building elements. Whatever came from the store is appended as text, never parsed as markup.

const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function refill(element, ...children) {
  element.replaceChildren();
  return fill(element, {}, children);
}

const number = (n) => n.toLocaleString("en");
const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;
// Only a word that opens Engram's own sentences. Any other may be a path or an id, whose letter case matters.
const capital = (text) =>
  text.replace(/^(?:its?|the|this|an?|both|number|keep|take|follow|leave|bring|approve) /, upperFirst);
const upperFirst = (text) => text[0].toUpperCase() + text.slice(1);
const clipped = (text) => (text.length > 240 ? `${text.slice(0, 239)}…` : text);
const badge = (name, label = name) => html("span", { class: `badge ${name}` }, label);
const row = (...children) => html("div", { class: "row" }, children);
const quiet = (...parts) => html("p", { class: "quiet" }, marked(parts.filter(Boolean).join(" · ")));
const advice = (text) => html("p", { class: "quiet" }, withCode(text));
const signal = (kind, text) => text && html("p", { class: `signal ${kind}` }, withCode(capital(text)));
const section = (title, ...children) => html("section", {}, html("h3", {}, title), children);
// What is being signed is shown this way, since rendering can hide words.
const source = (text) => html("div", { class: "source" }, marked(text));

const folded = (summary, open, ...children) => html("details", { open }, html("summary", {}, summary), children);

function button(label, act, { key, kind = "", pressed, id, disabled } = {}) {
  // The second click of a double-click would undo the first, or land on whatever the first has brought there.
  const onclick = (event) => event.detail < 2 && act();
  const classes = kind.startsWith("link") ? kind : `button ${kind}`;
  const attributes = { type: "button", id, class: classes, onclick, disabled, "aria-pressed": pressed?.toString() };
  return html("button", attributes, label, key && html("kbd", { "aria-hidden": "true" }, key));
}

// Engram's own messages put commands in backticks.
function withCode(text) {
  return text.split(/`([^`\n]+)`/).map((part, i) => (i % 2 ? html("code", {}, marked(part)) : marked(part)));
}

// An agent reads a memory's source, so every character of it is shown. Code, tables and links are only styled.
const BLOCK = /(^[ \t]*```[^]*?^[ \t]*```.*$\n?|(?:^[ \t]*\|.*$\n?){2,})/m;
const INLINE = /(`[^`\n]+`|https?:\/\/[^\s<>()"'`]*[^\s<>()"'`.,;:!?])/;

function styled(text) {
  const inline = (part, i) => {
    if (i % 2 === 0) return marked(part);
    if (part[0] === "`") return html("code", {}, marked(part));
    return html("a", { href: part, target: "_blank", rel: "noreferrer" }, marked(part));
  };
  return text.split(BLOCK).map((part, i) => (i % 2 ? html("pre", {}, marked(part)) : part.split(INLINE).map(inline)));
}

function facts(pairs) {
  const known = pairs.filter(([, value]) => value && value.length !== 0);
  const rows = known.map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]);
  return known.length > 0 && html("dl", {}, rows);
}

// Every time is shown in the reader's own zone, so one approval never has two dates.
function when(time, { clock = true, separator = " " } = {}) {
  const moment = new Date(time || NaN);
  if (isNaN(moment)) return time || "";
  const day = moment.toLocaleDateString(undefined, { dateStyle: "medium" });
  return clock ? day + separator + moment.toLocaleTimeString(undefined, { timeStyle: "short" }) : day;
}

function showDialog(id, title, ...children) {
  const dialog = byId(id);
  const close = button("Close", () => dialog.close(), { kind: "close" });
  refill(dialog, html("div", {}, row(title, close), children));
  if (!dialog.open) dialog.showModal();
  (dialog.querySelector("[autofocus]") ?? close).focus({ preventScroll: id === "signing" });
  return dialog;
}

// Searching

const query = { words: [], pattern: null };
const foldedTexts = new WeakMap();

function fold(text) {
  return text
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .toLowerCase();
}

function setQuery(typed) {
  // The punctuation around a word is the question's, while that of `c++` or `.env` is the word's.
  const words = typed.split(/\s+/).map((word) => word.replace(/^["'“‘(¿¡`]+|["'”’)?!.,;:`？。，]+$/g, ""));
  const kept = words.filter(Boolean);
  query.words = kept.map((word) => new RegExp(patternOf(fold(word))));
  query.pattern = kept.length ? new RegExp(`(${kept.map(patternOf).join("|")})`, "i") : null;
}

// Matches a word anywhere and, if it looks English, its other forms: `policies` finds `policy`.
function patternOf(word) {
  const exact = word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  if (!/^[a-z]{4,}$/i.test(word)) return exact;
  const beforeY = word.match(/^(..+[^aeiou])(?:y|ies|ied|ying)$/i)?.[1];
  const stem = word.replace(/^(...+?)(?:ings?|ed|es|e|(?<!s)s)$/i, "$1").replace(/^(..+([^lsz]))\2$/i, "$1");
  const forms = beforeY ? `${beforeY}(?:y|ies|ied|ying)` : `${stem}${stem.at(-1)}?(?:ings?|ed|es|e|s)?`;
  return `\\b${forms}(?![\\w\\u00c0-\\u024f])|${exact}`;
}

function marked(text) {
  if (!query.pattern) return text;
  return text.split(query.pattern).map((part, i) => (i % 2 ? html("mark", {}, part) : part));
}

function strings(value) {
  if (typeof value === "string") return [value];
  return value && typeof value === "object" ? Object.values(value).flatMap(strings) : [];
}

function matches(item, textOf = (all) => all) {
  if (!query.words.length) return true;
  if (!foldedTexts.has(item)) foldedTexts.set(item, fold(strings(textOf(item)).join("\n")));
  return query.words.every((word) => word.test(foldedTexts.get(item)));
}
