// Every page works without this. It adds live updates, the slider, local times and a shortcut.
// The server renders everything: this only swaps the parts marked data-region for newer ones.

const POLL_MS = 1500;
const COUNT_MS = 15000;
const FOCUSABLE = "a[href], button, input, select, summary, textarea";

const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const slider = one("#moment");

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

// Gives a function that puts the focus back, on what stands at the same place under the same id.
function holdFocus() {
  const focused = document.activeElement;
  const id = focused.closest("[id]")?.id;
  const candidates = () => {
    const holder = document.getElementById(id);
    return holder ? [holder, ...all(FOCUSABLE, holder)] : [];
  };
  const place = candidates().indexOf(focused);
  return () => document.activeElement === focused || candidates()[place]?.focus({ preventScroll: true });
}

// As the server sent them, so that a region that has not changed is left alone.
const sent = new Map(all("[data-region]").map((region) => [region.id, region.outerHTML]));

function swap(page) {
  const refocus = holdFocus();
  for (const fresh of all("[data-region]", page)) {
    const old = document.getElementById(fresh.id);
    if (!old || sent.get(fresh.id) === fresh.outerHTML) continue;
    sent.set(fresh.id, fresh.outerHTML);
    for (const { id } of all("details[id][open]", old)) page.getElementById(id)?.setAttribute("open", "");
    // A field itself is kept, with its cursor, its choice or its file.
    for (const field of all(":is(input, select, textarea)[id]", old)) page.getElementById(field.id)?.replaceWith(field);
    localTimes(fresh);
    old.replaceWith(fresh);
  }
  refocus();
  dispatchEvent(new Event("swapped"));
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
      if (slider) slider.value = slider.max = one("#moment", page).max;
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
    const url = location.pathname + (shown === slider.max ? "" : `?moment=${shown}`);
    const page = await load(url);
    if (!page) break;
    swap(page);
    history.replaceState(null, "", url);
    slider.max = one("#moment", page).max;
    if (!location.search && shown === slider.value) shown = slider.value = slider.max;
  }
  sliding = false;
}

async function count() {
  if (document.hidden || !one("[data-count=approvals]")) return;
  const response = await fetch("/waiting", { redirect: "error" }).catch(() => null);
  for (const [name, number] of Object.entries(response?.ok ? await response.json() : {})) {
    Object.assign(one(`[data-count=${name}]`) ?? {}, { textContent: number, hidden: !number });
  }
}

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

// Another script has sent a form without leaving the page.
addEventListener("answered", ({ detail: page }) => {
  latest++;
  swap(page);
  slider.value = slider.max = one("#moment", page).max;
});

// A refused form is answered at the address that it was sent to, which is no page's own.
const address = one("[data-address]")?.dataset.address;
if (address) history.replaceState(null, "", address);
if (matchMedia("(width <= 48rem)").matches) one("[data-fold-when-narrow]")?.removeAttribute("open");
slider?.addEventListener("input", slide);
document.addEventListener("visibilitychange", count);
localTimes(document);
count();
setInterval(count, COUNT_MS);
setTimeout(poll, POLL_MS);
