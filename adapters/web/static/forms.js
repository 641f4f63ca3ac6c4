// Forms: nothing that was typed is lost, and nothing is sent twice or by mistake.

const REPEAT_MS = 2000;

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const unsent = document.querySelector("#unsent");

// Each field with a data-draft keeps its text for as long as the tab lives, until the server has
// taken it. A draft is { text, path, sent }, under the field's data-draft. A choice from a menu
// has no path, as it is not worth showing once its field has gone.
const drafts = {
  entries: () => Object.entries(sessionStorage).map(([key, draft]) => [key, JSON.parse(draft)]),
  put(key, draft) {
    if (draft?.text) sessionStorage.setItem(key, JSON.stringify(draft));
    else sessionStorage.removeItem(key);
  },
  keep(field, sent) {
    const path = field.matches("select") ? null : location.pathname;
    drafts.put(field.dataset.draft, { text: field.value, path, sent });
  },
};

// The server answers a form that it took with a notice, and any other with a page to try again on.
function settleSentDrafts() {
  const taken = document.querySelector("#notice");
  for (const [key, draft] of drafts.entries()) {
    if (draft.sent) drafts.put(key, taken ? null : { ...draft, sent: false });
  }
}

// A text whose field has gone, as when somebody else answered its hold, is shown for copying.
function showDrafts() {
  const orphans = [];
  for (const [key, { text, path }] of drafts.entries()) {
    const fields = all(`[data-draft="${CSS.escape(key)}"]`);
    for (const field of fields.filter((each) => each.value !== text)) field.value = text;
    if (!fields.length && path === location.pathname) orphans.push([key, text]);
  }
  unsent.hidden = !orphans.length;
  unsent.querySelector("pre").textContent = orphans.map(([, text]) => text).join("\n\n");
  unsent.querySelector("button").onclick = () => {
    for (const [key] of orphans) drafts.put(key, null);
    showDrafts();
  };
}

// What is too large is refused here, where it can still be changed.
function checkSize(field) {
  const most = Number(field.dataset.mostBytes);
  const size = new Blob(field.files ?? [field.value]).size;
  field.setCustomValidity(size > most ? `This is over the limit of ${most / 2 ** 20} MiB.` : "");
}

addEventListener("input", ({ target: field }) => {
  if (field.dataset.draft) drafts.keep(field, false);
  if (field.dataset.mostBytes) checkSize(field);
});

// Which fields are needed depends on the button: its data-needs lists the starts of their names.
addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  const needs = button?.dataset.needs?.split(" ") ?? [];
  for (const field of button?.form ? all("[data-may-be-needed]", button.form) : []) {
    field.required = needs.includes(field.name.split(".")[0]);
  }
});

addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  const warning = event.submitter?.dataset.confirm;
  const repeated = event.timeStamp - form.dataset.sentAt < REPEAT_MS;
  if (repeated || (warning && !confirm(warning))) return event.preventDefault();
  form.dataset.sentAt = event.timeStamp;
  for (const field of all("[data-draft]", form)) drafts.keep(field, true);
  if (form.matches(".visitor")) sessionStorage.clear();
});

addEventListener("swapped", showDrafts);
settleSentDrafts();
showDrafts();
