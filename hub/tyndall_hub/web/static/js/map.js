// The overview's map: sensors, the surface between them, an estimate at any spot, and streets.

import { concentration, element, formatTime, getJson } from "./common.js";
import { markerLayer, place } from "./markers.js";
import { replayControls } from "./replay.js";
import { surfaceLayer } from "./surface.js";

const LITTLE_KNOWN = 0.3; // Of an estimate's certainty.

export function showMap(container) {
  const { index } = container.dataset;
  const map = createMap(container, index);
  const note = document.getElementById("map-note");
  const showMarkers = markerLayer(map, index);
  const showSurface = surfaceLayer(map, index);
  let time = null; // The hour to show, or null for the present.
  let grid, framed;

  const loadMarkers = latestOnly(async () => {
    const { nodes, first_hour, last_hour } = await getJson("api/map", { index, time });
    if (!nodes.length) return;
    if (!framed) {
      framed = true;
      const padding = [Math.min(container.clientWidth / 14, 56), 44];
      map.invalidateSize().fitBounds(nodes.map(place), { padding, maxZoom: 15, animate: false });
    }
    showMarkers(nodes);
    setStoredHours(first_hour, last_hour);
  }, () => showMarkers([]));

  const loadSurface = latestOnly(async () => {
    if (!framed) return;
    const surface = await getJson("api/surface", { index, time, ...viewBounds(map) });
    grid = surface.grid;
    showSurface(grid);
    const hint = grid && `Click for any spot’s estimate in the hour from ${formatTime(grid.time, "clock")}.`;
    note.textContent = `${surface.note} ${hint ?? ""}`;
  }, () => showSurface((grid = null)));

  // One request at a time: a slider that is dragged skips the hours that it has left behind.
  function latestOnly(load, clear) {
    let running, again;
    return () => {
      again = true;
      running ??= (async () => {
        while (again) {
          again = false;
          await load().catch((error) => {
            clear();
            note.textContent = `The map could not be loaded: ${error.message}`;
          });
        }
        running = null;
      })();
      return running;
    };
  }

  function show(chosen) {
    if (chosen !== time) map.closePopup();
    time = chosen;
    return Promise.all([loadMarkers(), loadSurface()]);
  }

  const setStoredHours = replayControls(show);
  map.on("moveend", loadSurface);
  map.on("click", (event) => grid && showEstimate(map, event.latlng, grid.time));
  container.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target === container && grid) showEstimate(map, map.getCenter(), grid.time);
  });
  document.addEventListener("refreshed", () => time === null && show(null));
  offerStreets(map, container);
  loadMarkers();
}

function createMap(container, index) {
  // Until the map is chosen, the wheel and a finger scroll the page.
  const map = L.map(container, { zoomSnap: 0.1, maxZoom: 18, scrollWheelZoom: false, dragging: !L.Browser.mobile });
  map.on("focus click", () => [map.scrollWheelZoom, map.dragging].forEach((handler) => handler.enable()));
  map.on("blur", () => map.scrollWheelZoom.disable());
  map.attributionControl.setPrefix(false);
  L.control.scale({ imperial: index === "us" }).addTo(map);
  container.addEventListener("keydown", (event) => {
    if (event.key !== "Escape") return;
    map.closePopup();
    container.focus();
  });
  // The panel beside the map can change its height.
  new ResizeObserver(() => map.invalidateSize()).observe(container);
  return map;
}

function viewBounds(map) {
  const view = map.getBounds();
  const within = (value, limit) => Math.min(Math.max(value, -limit), limit);
  return {
    south: within(view.getSouth(), 85),
    north: within(view.getNorth(), 85),
    west: within(view.getWest(), 360),
    east: within(view.getEast(), 360),
  };
}

async function showEstimate(map, spot, time) {
  const { lat: latitude, lng: longitude } = spot.wrap();
  const lines = await getJson("api/estimate", { latitude, longitude, time }).then(
    ({ pm25, pm25_low, pm25_high, certainty }) => [
      element("h3", {}, `About ${concentration(pm25)} µg/m³`),
      element("p", {}, `Probably between ${concentration(pm25_low)} and ${concentration(pm25_high)} (90 % interval).`),
      element("p", {}, certainty < LITTLE_KNOWN ? "No sensor is near, so this is little more than a guess." : ""),
      element("p", { className: "muted" }, `Estimated for the hour from ${formatTime(time, "hour")}.`),
    ],
    (error) => [element("p", {}, error.message)],
  );
  L.popup().setLatLng(spot).setContent(element("div", { role: "alert" }, ...lines)).openOn(map);
}

// No tile is requested until the operator has configured a server or the viewer ticks the box.
function offerStreets(map, container) {
  const box = document.getElementById("streets");
  const attribution = document.getElementById("tile-credit").innerHTML; // Escaped by the hub.
  const tiles = L.tileLayer(container.dataset.tiles, { attribution, maxZoom: 19 });
  const apply = () => (box.checked ? tiles.addTo(map) : tiles.remove());
  box.addEventListener("change", apply);
  apply();
}
