// Keeps a page current. The hub renders it again, and each [data-live] part that differs is
// replaced. Links and forms marked [data-in-place] work the same way, so the map stays as it is.
// After each attempt the document gets the event "refreshed", or else "unreachable".

import { TIMEOUT_MS, element, formatTime, say } from "./common.js";

const REFRESH_MS = 30_000;
const rendered = new Map(); // Each part's markup as the hub sent it, by id.
let latestRequest = 0;
let navigating = false;
let answeredAt = Date.now();

export function keepCurrent(enhance) {
  for (const part of document.querySelectorAll("[data-live]")) rendered.set(part.id, part.outerHTML);
  enhance(document);

  const go = (address) => update(withReplayedHour(address), enhance, true);
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='?']");
    if (!link) return;
    link.search = withReplayedHour(link.href).search;
    link.setAttribute("href", `?${link.search.slice(1)}${link.hash}`);
    if (!link.closest("[data-in-place]") || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(link.href);
  });
  document.addEventListener("submit", (event) => {
    if (!event.target.matches("[data-in-place]")) return;
    event.preventDefault();
    go(`?${new URLSearchParams(new FormData(event.target))}`);
  });
  document.addEventListener("change", ({ target }) => {
    if (target.matches("[data-submits]") && target.value) target.form.requestSubmit();
  });

  const refresh = () => document.hidden || navigating || update(location.href, enhance);
  setInterval(refresh, REFRESH_MS);
  document.addEventListener("visibilitychange", refresh);
  addEventListener("online", refresh);
  addEventListener("popstate", () => update(location.href, enhance));
  // A page that Back brings out of the browser's cache may be hours old.
  addEventListener("pageshow", (event) => event.persisted && refresh());
  if (performance.getEntriesByType("navigation")[0]?.type === "back_forward") refresh();
}

// The map puts its hour into the address after the hub has written the page's links.
function withReplayedHour(address) {
  const url = new URL(address, location.href);
  const time = new URLSearchParams(location.search).get("time");
  if (time) url.searchParams.set("time", time);
  else url.searchParams.delete("time");
  return url;
}

// `asked` means that the viewer chose this address, which then enters the history if it works.
async function update(address, enhance, asked = false) {
  const request = ++latestRequest;
  navigating = asked;
  const answer = await fetchPage(address);
  if (request !== latestRequest) return;
  navigating = false;
  showUnreachable(!answer);
  if (!answer) return document.dispatchEvent(new Event("unreachable"));

  const { page, response } = answer;
  if (asked && response.status === 422) return showRefusal(page.getElementById("detail").textContent);
  if (page.body.dataset.page !== document.body.dataset.page) {
    return asked ? location.assign(address) : location.reload();
  }
  if (asked) history.pushState(null, "", response.url);
  for (const part of page.querySelectorAll("[data-live]")) {
    if (rendered.get(part.id) === part.outerHTML) continue;
    rendered.set(part.id, part.outerHTML);
    replace(document.getElementById(part.id), part);
    enhance(part);
  }
  document.getElementById("refusal")?.remove();
  document.dispatchEvent(new Event("refreshed"));
}

// Null unless the hub itself answered. A proxy's error is a page too, but has no data-page.
async function fetchPage(address) {
  try {
    const headers = { "Tyndall-Update": "1" };
    const response = await fetch(address, { headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    return response.status < 500 && page.body.dataset.page ? { page, response } : null;
  } catch {
    return null;
  }
}

function showUnreachable(unreachable) {
  if (!unreachable) answeredAt = Date.now();
  // Only on a change, or a screen reader would announce it at every refresh.
  if (document.body.classList.contains("unreachable") === unreachable) return;
  document.body.classList.toggle("unreachable", unreachable);
  const since = say("unreachable", { time: formatTime(answeredAt, "hour") });
  const notice = element("p", { className: "frame" }, element("b", {}, say("outOfDate")), ` ${since}`);
  document.getElementById("unreachable").replaceChildren(unreachable ? notice : "");
}

function showRefusal(text) {
  document.getElementById("refusal")?.remove();
  const card = document.activeElement.closest(".card") ?? document.querySelector("main");
  card.append(element("p", { id: "refusal", className: "notice", role: "alert" }, text));
}

// The viewer keeps what they had opened, their place at the keyboard, and what they were typing.
function replace(old, part) {
  const focused = old.contains(document.activeElement) && document.activeElement;
  for (const { id } of old.querySelectorAll("details[id][open]")) part.querySelector(`#${id}`)?.setAttribute("open", "");
  old.replaceWith(part);
  if (!focused) return;
  const same = (each) => (focused.id ? each.id === focused.id : focused.href && each.href === focused.href);
  const twin = [...part.querySelectorAll("[id], a")].find(same);
  if (twin && focused.matches("input, select")) twin.value = focused.value;
  twin?.focus({ preventScroll: true });
}
