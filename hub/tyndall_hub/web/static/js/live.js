// Keeps a page current. The hub renders it again, and each [data-live] part that differs is
// replaced. Links and forms marked [data-in-place] work the same way, so the map stays as it is.

import { element } from "./common.js";

const REFRESH_MS = 30_000;
const TIMEOUT_MS = 15_000;
const rendered = new Map(); // Each part's markup as the hub sent it, by id.
let latestRequest = 0;

export function keepCurrent(enhance) {
  for (const part of document.querySelectorAll("[data-live]")) rendered.set(part.id, part.outerHTML);
  enhance(document);

  const go = async (url) => {
    history.pushState(null, "", url);
    if (!(await update(enhance))) location.reload();
  };
  document.addEventListener("click", (event) => {
    const link = event.target.closest("[data-in-place] a[href^='?']");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(link.href);
  });
  document.addEventListener("submit", (event) => {
    if (!event.target.matches("[data-in-place]")) return;
    event.preventDefault();
    go(`?${new URLSearchParams(new FormData(event.target))}`);
  });
  addEventListener("popstate", () => update(enhance));

  const refresh = async () => {
    if (document.hidden) return;
    const reached = await update(enhance);
    showUnreachable(!reached);
    if (reached) document.dispatchEvent(new Event("refreshed"));
  };
  setInterval(refresh, REFRESH_MS);
  document.addEventListener("visibilitychange", refresh);
}

function showUnreachable(unreachable) {
  // Only on a change, or a screen reader would announce it at every refresh.
  if (document.body.classList.contains("unreachable") === unreachable) return;
  document.body.classList.toggle("unreachable", unreachable);
  const headline = element("b", {}, "This page is out of date.");
  const notice = element("p", { className: "frame" }, headline, " The hub is not answering, so do not rely on these values.");
  document.getElementById("unreachable").replaceChildren(unreachable ? notice : "");
}

async function update(enhance) {
  const request = ++latestRequest;
  let page;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (!response.ok) return false;
    page = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    return false;
  }
  if (request !== latestRequest) return true;
  for (const part of page.querySelectorAll("[data-live]")) {
    if (rendered.get(part.id) === part.outerHTML) continue;
    rendered.set(part.id, part.outerHTML);
    replace(document.getElementById(part.id), part);
    enhance(part);
  }
  return true;
}

// Someone at a keyboard keeps their place, and what they were typing.
function replace(old, part) {
  const focused = old.contains(document.activeElement) && document.activeElement;
  old.replaceWith(part);
  if (!focused) return;
  const same = (each) => (focused.id ? each.id === focused.id : each.href === focused.href);
  const twin = [...part.querySelectorAll("[id], a")].find(same);
  if (twin && focused.matches("input, select")) twin.value = focused.value;
  twin?.focus({ preventScroll: true });
}
