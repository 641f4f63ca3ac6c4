// Line numbers, lint while typing, and a jump from a problem to its line.

const PAUSE_MS = 350;

const form = document.querySelector("#editor");
const text = form.elements.text;
const gutter = form.querySelector(".gutter");
const restored = form.querySelector("#restored");
let timer;
let submitting = false;

// After a refusal or a conversion, even the text that the server sent is not in the catalog.
const isUnsaved = () => "unsaved" in form.dataset || text.value !== text.defaultValue;
const lint = () => form.dispatchEvent(new Event("render", { bubbles: true }));

function numberLines() {
  gutter.textContent = text.value.split("\n").map((_, index) => index + 1).join("\n");
  gutter.scrollTop = text.scrollTop;
}

function goTo(line) {
  const lines = text.value.split("\n");
  const start = lines.slice(0, line - 1).reduce((length, each) => length + each.length + 1, 0);
  text.focus();
  text.setSelectionRange(start, start + (lines[line - 1] ?? "").length);
  text.scrollTop = (line - 4) * parseFloat(getComputedStyle(text).lineHeight);
}

text.addEventListener("scroll", () => (gutter.scrollTop = text.scrollTop));
text.addEventListener("input", () => {
  submitting = false;
  numberLines();
  clearTimeout(timer);
  timer = setTimeout(() => text.reportValidity() && lint(), PAUSE_MS);
});
form.addEventListener("submit", () => {
  submitting = true;
  clearTimeout(timer);
});
addEventListener("beforeunload", (event) => {
  if (isUnsaved() && !submitting) event.preventDefault();
  submitting = false;
});

function discardDraft() {
  text.value = text.defaultValue;
  restored.hidden = true;
  text.dispatchEvent(new Event("input", { bubbles: true }));
}

// The forms' script has put a draft back, but the server's answer to that draft is newer.
if ("unsaved" in form.dataset) {
  text.value = text.defaultValue;
  text.dispatchEvent(new Event("change", { bubbles: true }));
}
restored.querySelector("button").addEventListener("click", discardDraft);
// A draft, or on Back the browser, puts the text back after the server has rendered the findings.
addEventListener("pageshow", () => {
  numberLines();
  restored.hidden = text.value === text.defaultValue;
  if (text.value !== text.defaultValue) lint();
});
addEventListener("click", ({ target }) => target.dataset.line && goTo(Number(target.dataset.line)));
