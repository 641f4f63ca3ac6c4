// Forms: nothing that was typed is lost, and nothing is sent twice or by mistake.

const REPEAT_MS = 2000;

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const unsent = document.querySelector("#unsent");
const isShownByServer = document.querySelector(".unsent:not(#unsent)");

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

// A chosen file lasts only as long as its field, so a page that has one must not be left.
const chosen = new Set();
const withFiles = () => [...chosen].filter((field) => field.files.length);

// The server answers a form that it took with a notice, and any other with a page to try again on.
function settleSentDrafts(taken) {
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
    if (!fields.length && path === location.pathname && !isShownByServer) orphans.push([key, text]);
  }
  const gone = withFiles().filter((field) => !field.isConnected);
  const names = gone.flatMap((field) => [...field.files].map(({ name }) => `Not attached: ${name}`));
  unsent.hidden = !orphans.length && !names.length;
  unsent.querySelector("pre").textContent = [...orphans.map(([, text]) => text), ...names].join("\n\n");
  unsent.querySelector("button").onclick = () => {
    for (const [key] of orphans) drafts.put(key, null);
    for (const field of gone) chosen.delete(field);
    showDrafts();
  };
}

// What is too large is refused here, where it can still be changed.
function checkSize(field) {
  const most = Number(field.dataset.mostBytes);
  const size = new Blob(field.files ?? [field.value]).size;
  field.setCustomValidity(size > most ? `This is over the limit of ${most / 2 ** 20} MiB.` : "");
}

function noteChange({ target: field }) {
  if (field.dataset.mostBytes) checkSize(field);
  if (field.files) chosen.add(field);
  if (field.dataset.draft) drafts.keep(field, false);
}
addEventListener("input", noteChange);
addEventListener("change", noteChange);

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
  settleSentDrafts(false); // those that never got an answer
  for (const field of all("[data-draft]", form)) drafts.keep(field, true);
  if (form.matches(".visitor")) sessionStorage.clear();
  else if (withFiles().some((field) => field.isConnected)) sendInPlace(event);
});

async function sendInPlace(event) {
  event.preventDefault();
  const form = event.target;
  const body = new FormData(form, event.submitter);
  const response = await fetch(form.action, { method: "post", body }).catch(() => null);
  const page = new DOMParser().parseFromString((await response?.text().catch(() => "")) ?? "", "text/html");
  const messages = document.querySelector("#messages");
  const taken = page.querySelector("#notice");
  const isThisPage = page.querySelector("#run-head");
  if (isThisPage) messages.replaceChildren(...page.querySelector("#messages").childNodes);
  else {
    // It may have been done, if only the answer was lost.
    const why = page.querySelector("[role=alert]")?.textContent ?? "The server did not answer, or you are signed out.";
    const banner = Object.assign(document.createElement("div"), { className: "banner bad", role: "alert" });
    banner.textContent = `${why} Your text and files are still here. If you must sign in, use another tab.`;
    messages.replaceChildren(banner);
  }
  settleSentDrafts(taken);
  if (taken) form.reset();
  else if (isThisPage && !messages.querySelector("#not-attached")) for (const field of all("[type=file]", form)) field.value = "";
  delete form.dataset.sentAt;
  if (isThisPage) dispatchEvent(new CustomEvent("answered", { detail: page }));
  scrollTo(0, 0);
}

addEventListener("swapped", showDrafts);
settleSentDrafts(document.querySelector("#notice"));
showDrafts();
