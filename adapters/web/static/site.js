// Every page works without this. It adds live updates, the slider, local times and a shortcut.
// The server renders everything: this only swaps the parts marked data-region for newer ones.

const POLL_MS = 1500;
const COUNT_MS = 15000;
const SETTLE_MS = 800;

const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const slider = one("#event");

function localTimes(within) {
  for (const time of all("time", within)) {
    const moment = new Date(time.dateTime);
    time.title = time.textContent;
    time.textContent = moment.toLocaleString(undefined, {
      year: moment.getFullYear() === new Date().getFullYear() ? undefined : "numeric",
      month: "short",
      day: "numeric",
      hour: "2-digit",
      minute: "2-digit",
      second: time.dataset.style === "second" ? "2-digit" : undefined,
      hourCycle: "h23",
    });
  }
}

// As the server sent them, so that a region that has not changed is left alone.
const sent = new Map(all("[data-region]").map((region) => [region.id, region.outerHTML]));

function swap(page) {
  const focused = document.activeElement;
  const holder = focused.closest("[id]")?.id;
  for (const fresh of all("[data-region]", page)) {
    const old = document.getElementById(fresh.id);
    if (!old || sent.get(fresh.id) === fresh.outerHTML) continue;
    sent.set(fresh.id, fresh.outerHTML);
    for (const { id } of all("details[id][open]", old)) page.getElementById(id)?.setAttribute("open", "");
    for (const typed of all("textarea[id]", old)) page.getElementById(typed.id)?.replaceWith(typed);
    // A click that was on its way to one hold must not answer the next.
    for (const button of all(".hold button", fresh)) {
      button.disabled = true;
      setTimeout(() => (button.disabled = false), SETTLE_MS);
    }
    localTimes(fresh);
    old.replaceWith(fresh);
  }
  if (document.activeElement !== focused) {
    const again = document.getElementById(holder);
    (again?.matches("details") ? one("summary", again) : again)?.focus({ preventScroll: true });
  }
}

// The page at a URL, or null if there is nothing new to show. Only the latest request counts.
let latest = 0;
async function load(url, options) {
  const mine = ++latest;
  const response = await fetch(url, options).catch(() => null);
  const text = await response?.text().catch(() => "");
  const failed = !response?.ok || response.redirected;
  one("#offline").hidden = !failed;
  // Signed out, or the record is broken. The server says which, unless typing would be lost.
  const typing = all("textarea").some((each) => each.value);
  if (failed && response?.status < 500 && !typing) location.reload();
  if (failed || response.status === 204 || mine !== latest) return null;
  return new DOMParser().parseFromString(text, "text/html");
}

let sliding = false;

async function poll() {
  const live = one("[data-live]");
  if (live && !document.hidden && !sliding) {
    const page = await load(`${location.pathname}?seen=${live.dataset.seen}`);
    if (page && "keepStill" in live.dataset) {
      live.dataset.seen = one("[data-seen]", page)?.dataset.seen;
      one("#changed").hidden = false;
    } else if (page) {
      swap(page);
      if (slider) slider.value = slider.max = one("[data-seen]").dataset.seen;
    }
    if (page) count();
  }
  setTimeout(poll, POLL_MS);
}

// One request at a time, and always one more for where the slider came to rest.
async function slide() {
  if (sliding) return;
  sliding = true;
  for (let shown; shown !== slider.value; ) {
    shown = slider.value;
    const url = location.pathname + (shown === slider.max ? "" : `?event=${shown}`);
    const page = await load(url);
    if (!page) break;
    swap(page);
    history.replaceState(null, "", url);
    slider.max = one("[data-seen]").dataset.seen;
    if (!location.search && shown === slider.value) shown = slider.value = slider.max;
  }
  sliding = false;
}

async function count() {
  if (document.hidden || !one("[data-count]")) return;
  const response = await fetch("/waiting", { redirect: "error" }).catch(() => null);
  for (const [name, number] of Object.entries(response?.ok ? await response.json() : {})) {
    Object.assign(one(`[data-count=${name}]`), { textContent: number, hidden: !number });
  }
}

addEventListener("submit", (event) => {
  const form = event.target;
  const warning = event.submitter?.dataset.confirm;
  if (form.method !== "post") return;
  // A double click would be told that the first one had already answered.
  const repeated = event.timeStamp - form.dataset.sentAt < 2000;
  if (repeated || (warning && !confirm(warning))) event.preventDefault();
  else form.dataset.sentAt = event.timeStamp;
});

addEventListener("keydown", (event) => {
  const field = one("[data-slash]");
  if (event.key !== "/" || !field || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  field.select();
});

// Another script asks for regions to be rendered anew from a form.
addEventListener("render", async ({ target: form }) => {
  const page = await load(form.action, { method: "post", body: new FormData(form) });
  if (page) swap(page);
});

if (matchMedia("(width <= 48rem)").matches) one("[data-fold-when-narrow]")?.removeAttribute("open");
slider?.addEventListener("input", slide);
document.addEventListener("visibilitychange", count);
localTimes(document);
count();
setInterval(count, COUNT_MS);
setTimeout(poll, POLL_MS);
