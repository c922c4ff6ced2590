// What the other modules share: texts, requests, elements, colours and local times.

export const TIMEOUT_MS = 15_000;

const MESSAGES = JSON.parse(document.getElementById("messages").textContent);
const { lang } = document.documentElement;
// The page's language, as it is written in the viewer's country.
export const locale = navigator.languages.find((each) => each.startsWith(lang)) ?? lang;

// One of the texts in templates/messages.html.
export function say(name, values = {}) {
  return MESSAGES[name].replace(/\{(\w+)\}/g, (_, key) => values[key]);
}

// It fails with a message for the viewer: the hub's own, or else that the hub is not answering.
export async function getJson(path, parameters = {}) {
  const url = new URL(path, location.href);
  for (const [name, value] of Object.entries({ lang, ...parameters })) {
    if (value != null) url.searchParams.set(name, value);
  }
  let response, body;
  try {
    response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    body = await response.json();
  } catch {
    throw new Error(say("noAnswer"));
  }
  if (!response.ok) throw new Error(body?.detail ?? say("noAnswer"));
  return body;
}

// Strings become text nodes, so a site's name is never read as markup.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

export function concentration(value) {
  return value == null ? "–" : value.toFixed(value < 100 ? 1 : 0);
}

const CLOCK = { hour: "numeric", minute: "2-digit" };
const DATE = { day: "numeric", month: "short" };
const FORMATS = {
  clock: CLOCK,
  day: DATE,
  month: { month: "short", year: "numeric" },
  date: { ...DATE, year: "numeric" },
  hour: { weekday: "short", ...DATE, ...CLOCK, timeZoneName: "short" },
  full: { ...DATE, year: "numeric", ...CLOCK, timeZoneName: "short" },
};

// In the viewer's time zone, unless `timeZone` names another.
export function formatTime(time, format, timeZone) {
  return new Date(time).toLocaleString(locale, { ...FORMATS[format], timeZone });
}

export function formatAge(milliseconds) {
  const minutes = milliseconds / 60_000;
  if (minutes < 1) return say("justNow");
  const [count, unit] = minutes < 120 ? [minutes, "minute"] : minutes < 2880 ? [minutes / 60, "hour"] : [minutes / 1440, "day"];
  return new Intl.RelativeTimeFormat(locale).format(-Math.floor(count), unit);
}

export function localiseTimes(root) {
  for (const time of root.querySelectorAll("time[data-format]")) {
    time.textContent = formatTime(time.dateTime, time.dataset.format);
  }
}
