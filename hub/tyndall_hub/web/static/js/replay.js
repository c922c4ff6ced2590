// The time slider under the map. It covers a week, and the date field moves that week. The hour
// that is shown stands in the address, so that it can be shared.

import { formatTime, say } from "./common.js";

const HOUR_MS = 3_600_000;
const WEEK_HOURS = 168;
const FRAME_MS = 350;
// Browsers refuse an address that changes as often as a dragged slider.
const ADDRESS_DELAY_MS = 300;

/** `redraw()` draws the returned object's `time`: an hour's start, or null for the present. */
export function replayControls(redraw) {
  const [slider, play, date, problem, back] = ["slider", "play", "date", "problem", "now"].map((name) =>
    document.getElementById(`replay-${name}`),
  );
  const banner = document.getElementById("replaying");
  let first, last; // In hours since 1970. One step of the slider past `last` is the present.
  let hour = hourInAddress();
  let playing = false;
  let addressing;

  const time = () => (hour === null ? null : `${new Date(hour * HOUR_MS).toISOString().slice(0, 16)}Z`);

  function choose(chosen) {
    hour = chosen > last ? null : chosen;
    problem.hidden = true;
    label();
    clearTimeout(addressing);
    addressing = setTimeout(putInAddress, ADDRESS_DELAY_MS);
    return redraw();
  }

  function putInAddress() {
    addressing = null;
    const url = new URL(location.href);
    if (hour === null) url.searchParams.delete("time");
    else url.searchParams.set("time", time());
    history.replaceState(null, "", url);
  }

  function label() {
    banner.hidden = hour === null;
    slider.ariaValueText = hour === null ? say("now") : formatTime(time(), "full");
    banner.firstChild.textContent = say("showing", { time: slider.ariaValueText });
    if (document.activeElement !== date) date.value = hour === null ? "" : dayOf(hour);
    if (last === undefined) return;
    const step = hour ?? last + 1;
    if (hour === null || !slider.max || step < slider.min || step > slider.max) {
      slider.max = Math.min(Math.max(step, first) + WEEK_HOURS, last + 1);
      slider.min = Math.max(slider.max - WEEK_HOURS, first);
    }
    slider.value = step;
  }

  function refuse() {
    const [from, to] = [first, last].map((each) => formatTime(each * HOUR_MS, "date"));
    problem.textContent = say("outsideRecord", { first: from, last: to });
    problem.hidden = false;
  }

  function setPlaying(on) {
    playing = on;
    play.textContent = say(on ? "pause" : "replay");
  }

  slider.addEventListener("input", () => {
    setPlaying(false);
    choose(slider.valueAsNumber);
  });
  back.addEventListener("click", () => {
    setPlaying(false);
    choose(null);
    slider.focus({ preventScroll: true });
  });
  date.addEventListener("change", () => {
    setPlaying(false);
    if (!date.value) return choose(null);
    if (!date.validity.valid) return refuse();
    choose(Math.min(Math.max(Math.ceil(new Date(`${date.value}T00:00`) / HOUR_MS), first), last));
  });
  play.addEventListener("click", async () => {
    setPlaying(!playing);
    let next = hour === null ? Math.max(first, last - 23) : hour + 1;
    while (playing) {
      await Promise.all([choose(next++), new Promise((resolve) => setTimeout(resolve, FRAME_MS))]);
      if (hour === null) setPlaying(false);
    }
  });
  label();

  return {
    get time() {
      return time();
    },
    setRecord(firstHour, lastHour) {
      if (!lastHour) return;
      [first, last] = [firstHour, lastHour].map((each) => Math.floor(Date.parse(each) / HOUR_MS));
      [date.min, date.max] = [first, last].map(dayOf);
      slider.closest(".replay").hidden = false;
      label();
      if (hour !== null && (hour < first || hour > last)) refuse();
    },
    // After Back or Forward.
    followAddress() {
      if (addressing || hour === hourInAddress()) return;
      hour = hourInAddress();
      label();
    },
  };
}

function hourInAddress() {
  const hour = Math.floor(Date.parse(new URLSearchParams(location.search).get("time")) / HOUR_MS);
  return Number.isNaN(hour) ? null : hour;
}

// In the viewer's zone, as a date field has it.
function dayOf(hour) {
  const time = new Date(hour * HOUR_MS);
  return new Date(time - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 10);
}
