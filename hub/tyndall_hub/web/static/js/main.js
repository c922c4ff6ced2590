// The hub renders every page. Scripts add the map, the charts, local times and updates.

import { drawCharts } from "./charts.js";
import { localiseTimes, say } from "./common.js";
import { keepCurrent } from "./live.js";

keepCurrent((root) => {
  localiseTimes(root);
  drawCharts(root);
});

const zone = document.getElementById("zone");
if (zone) zone.textContent = say("zone", { zone: Intl.DateTimeFormat().resolvedOptions().timeZone });

const closeMenus = (unless) => {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(unless);
};
document.addEventListener("click", (event) => closeMenus(event.target));
document.addEventListener("keydown", (event) => event.key === "Escape" && closeMenus(null));

const map = document.getElementById("map");
if (map) import("./map.js").then(({ showMap }) => showMap(map));
