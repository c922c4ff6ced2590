// The overview's map: sites, the surface between them, an estimate at any spot, and streets.

import { concentration, element, formatTime, getJson, say } from "./common.js";
import { markerLayer, place } from "./markers.js";
import { offerNearest } from "./nearest.js";
import { replayControls } from "./replay.js";
import { surfaceLayer } from "./surface.js";

const LITTLE_KNOWN = 0.3; // Of an estimate's certainty.

export function showMap(container) {
  const { index } = container.dataset;
  const map = createMap(container, index);
  const note = document.getElementById("map-note");
  const showMarkers = markerLayer(map, index);
  const showSurface = surfaceLayer(map, index);
  const estimate = L.popup();
  const replay = replayControls(() => {
    map.closePopup();
    return load();
  });
  let grid, framed;

  const loadMarkers = latestOnly(async () => {
    const answer = await getJson("api/map", { index, time: replay.time });
    replay.setRecord(answer.first_hour, answer.last_hour); // Its controls take room from the map.
    if (!framed && answer.nodes.length) {
      framed = true;
      const padding = [Math.min(container.clientWidth / 14, 56), 44];
      map.invalidateSize().fitBounds(answer.nodes.map(place), { padding, maxZoom: 15, animate: false });
    }
    if (framed) showMarkers(answer);
  }, () => framed && showMarkers({ nodes: [] }));

  const loadSurface = latestOnly(async () => {
    if (!framed) return;
    const surface = await getJson("api/surface", { index, time: replay.time, ...viewBounds(map) });
    grid = surface.grid;
    showSurface(grid);
    note.textContent = `${surface.note} ${grid ? say("clickForEstimate") : ""}`;
  }, () => showSurface((grid = null)));

  // One request at a time: a slider that is dragged skips the hours that it has left behind.
  function latestOnly(work, clear) {
    let running, again;
    return () => {
      again = true;
      running ??= (async () => {
        while (again) {
          again = false;
          await work().catch((error) => {
            clear();
            map.closePopup();
            note.textContent = error.message;
          });
        }
        running = null;
      })();
      return running;
    };
  }

  async function showEstimate(spot, onlyIfOpen = false) {
    const content = await estimateAt(spot, index, replay.time);
    if (!onlyIfOpen) estimate.setLatLng(spot).setContent(content).openOn(map);
    else if (estimate.isOpen() && estimate.getLatLng().equals(spot)) estimate.setContent(content);
  }

  const load = () => Promise.all([loadMarkers(), loadSurface()]);
  map.on("moveend", loadSurface);
  map.on("click", (event) => grid && showEstimate(event.latlng));
  container.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target === container && grid) showEstimate(map.getCenter());
  });
  document.addEventListener("refreshed", () => {
    replay.followAddress();
    load();
    if (estimate.isOpen()) showEstimate(estimate.getLatLng(), true);
  });
  document.addEventListener("unreachable", () => map.closePopup());
  offerStreets(map, container);
  offerNearest(index);
  loadMarkers();
}

function createMap(container, index) {
  // Until the map is chosen, the wheel and a finger scroll the page.
  const options = { zoomSnap: 0.1, maxZoom: 18, zoomControl: false, scrollWheelZoom: false, dragging: !L.Browser.mobile };
  const map = L.map(container, options);
  map.on("focus click", () => [map.scrollWheelZoom, map.dragging].forEach((handler) => handler.enable()));
  map.on("blur", () => map.scrollWheelZoom.disable());
  map.attributionControl.setPrefix(false);
  L.control.zoom({ zoomInTitle: container.dataset.zoomIn, zoomOutTitle: container.dataset.zoomOut }).addTo(map);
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

async function estimateAt(spot, index, time) {
  const { lat: latitude, lng: longitude } = spot.wrap();
  const lines = await getJson("api/estimate", { latitude, longitude, time, index }).then(
    ({ pm25, pm25_low, pm25_high, certainty }) => [
      element("h3", {}, say("about", { value: concentration(pm25) })),
      element("p", {}, say("between", { low: concentration(pm25_low), high: concentration(pm25_high) })),
      certainty < LITTLE_KNOWN ? element("p", {}, say("guess")) : "",
      element("p", { className: "muted" }, time ? say("estimatedFor", { time: formatTime(time, "full") }) : say("estimatedNow")),
    ],
    (error) => [element("p", {}, error.message)],
  );
  return element("div", { role: "alert" }, ...lines);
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
