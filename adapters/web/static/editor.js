// Line numbers, lint while typing, and a jump from a problem to its line.

const PAUSE_MS = 350;

const form = document.querySelector(".editor");
const text = form.elements.text;
const gutter = form.querySelector(".gutter");
let timer;
let unsaved = false;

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
  unsaved = true;
  numberLines();
  clearTimeout(timer);
  timer = setTimeout(() => form.dispatchEvent(new Event("render", { bubbles: true })), PAUSE_MS);
});
form.addEventListener("submit", () => (unsaved = false));
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
addEventListener("click", ({ target }) => target.dataset.line && goTo(Number(target.dataset.line)));
numberLines();
