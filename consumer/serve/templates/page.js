// Puts times in the reader's zone, and keeps a live page fresh. Every page works without it.
"use strict";
const REFRESH_MS = 10000;
const MINUTE = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const DAY = { month: "short", day: "numeric" };
const main = () => document.querySelector("main");

function age(time) {
  const minutes = Math.floor((Date.now() - time) / 60000);
  if (minutes < 1) return minutes >= -1 ? "just now" : "";
  const hours = Math.floor(minutes / 60);
  if (hours >= 48) return `${Math.floor(hours / 24).toLocaleString()} days ago`;
  return hours ? `${hours} h ${minutes % 60} min ago` : `${minutes} min ago`;
}

function describe(time, form) {
  if (form === "age") return age(time);
  const isThisYear = time.getFullYear() === new Date().getFullYear();
  const isSameDay = time.toDateString() === new Date(main().dataset.day).toDateString();
  const options = {
    date: { ...DAY, ...MINUTE, year: isThisYear ? undefined : "numeric", timeZoneName: "short" },
    clock: { ...(isSameDay ? {} : DAY), ...MINUTE, second: "2-digit" },
    tick: MINUTE,
  };
  return time.toLocaleString(undefined, options[form]);
}

function localise() {
  for (const element of document.querySelectorAll("time")) {
    element.textContent = describe(new Date(element.dateTime), element.dataset.form);
    element.title = element.dateTime;
  }
  for (const element of document.querySelectorAll("[data-zone]")) {
    element.textContent = Intl.DateTimeFormat().resolvedOptions().timeZone;
  }
}

function isTyping() {
  const typed = [...document.querySelectorAll("input")].some((i) => i.value !== i.defaultValue);
  return typed || document.activeElement.matches("input, select");
}

let shown = main().innerHTML;

async function refresh() {
  if (document.hidden || !("refreshes" in main().dataset)) return;
  // Not `location.href`: fetch refuses an address with a login in it.
  const address = location.origin + location.pathname + location.search;
  const response = await fetch(address, { signal: AbortSignal.timeout(REFRESH_MS) }).catch(() => null);
  const html = response?.ok ? await response.text().catch(() => "") : "";
  const page = new DOMParser().parseFromString(html, "text/html");
  const fresh = page.querySelector("main");
  document.getElementById("stale").hidden = fresh !== null;
  // A reader who is copying a query must not lose it.
  if (!fresh || fresh.innerHTML === shown || !getSelection().isCollapsed) return;
  document.title = page.title;
  if (isTyping()) {
    for (const part of fresh.querySelectorAll("[data-live]")) document.getElementById(part.id)?.replaceWith(part);
    return;
  }
  shown = fresh.innerHTML;
  const folds = new Map([...document.querySelectorAll("details")].map((d) => [d.id, d.open]));
  for (const fold of fresh.querySelectorAll("details")) fold.open = folds.get(fold.id) ?? fold.open;
  main().replaceWith(fresh);
}

const update = () => refresh().then(localise);
setInterval(update, REFRESH_MS);
document.addEventListener("visibilitychange", update);
// A link to an entity opens it, and the group that it is in.
function reveal(hash) {
  const target = hash && document.getElementById(decodeURIComponent(hash.slice(1)));
  for (let fold = target; fold; fold = fold.parentElement.closest("details")) fold.open = true;
}
document.addEventListener("click", ({ target }) => reveal(target.closest("a.chip")?.hash));
// A time that is typed into a form is in the reader's zone.
document.addEventListener("submit", ({ target }) => {
  const typed = [...target.querySelectorAll("[type=datetime-local]")].find((input) => input.value);
  if (target.offset) target.offset.value = typed ? -new Date(typed.value).getTimezoneOffset() : "";
});
for (const input of document.querySelectorAll("input[data-utc]")) {
  const time = new Date(input.dataset.utc);
  if (+time) input.value = new Date(time - 60000 * time.getTimezoneOffset()).toISOString().slice(0, 16);
}
localise();
