// "Nearest to me". The position never leaves the browser, so the map does not move to it either:
// its requests for the surface and for tiles would tell where it had gone.

import { element, getJson, locale, say } from "./common.js";
import { place, summary } from "./markers.js";

const FAR_KM = 10;

export function offerNearest(index) {
  // Browsers give a position only to pages that came over HTTPS, or from this computer.
  if (!isSecureContext || !navigator.geolocation) return;
  const result = document.getElementById("nearest-site");
  const inform = (text) => result.replaceChildren(element("p", {}, text));
  let here;

  async function show() {
    try {
      const answer = await getJson("api/map", { index });
      const usable = answer.nodes.filter((site) => site.advice_level != null || site.may_be_smoke);
      const [site] = usable.sort((a, b) => here.distanceTo(place(a)) - here.distanceTo(place(b)));
      if (!site) return inform(say("noneNear"));
      const km = here.distanceTo(place(site)) / 1000;
      const distance = km.toLocaleString(locale, { style: "unit", unit: "kilometer", maximumFractionDigits: km < FAR_KM ? 1 : 0 });
      const lines = summary(site, answer, index);
      lines.at(-1).prepend(`${say("distance", { distance })} ${km > FAR_KM ? say("far") : ""} `);
      const latest = element("div", {}, ...lines);
      if (!latest.isEqualNode(result.firstChild)) result.replaceChildren(latest);
    } catch (error) {
      inform(error.message);
    }
  }

  document.getElementById("locate").addEventListener("click", () => {
    inform(say("locating"));
    const found = ({ coords }) => {
      here = L.latLng(coords.latitude, coords.longitude);
      show();
    };
    navigator.geolocation.getCurrentPosition(found, () => inform(say("notLocated")), { timeout: 20_000, maximumAge: 60_000 });
  });
  document.addEventListener("refreshed", () => here && show());
  document.getElementById("nearest").hidden = false;
}
