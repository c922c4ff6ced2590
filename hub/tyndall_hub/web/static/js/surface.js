// The estimate between the sites, painted under them. It fades where little is known.

import { colour } from "./common.js";

const ENLARGE = 10; // Pixels for each cell of the grid, so that a band's edge is a smooth curve.
const OPACITY = 0.62; // At a site.
const BLEND = 0.3; // How far a band's colour leans to its neighbour's at their common edge.
const MERCATOR = L.Projection.SphericalMercator;

export function surfaceLayer(map, index) {
  map.createPane("surface").style.zIndex = 350;
  let overlay;
  return (grid) => {
    overlay?.remove();
    if (!grid) return;
    const bounds = L.latLngBounds([grid.south, grid.west], [grid.north, grid.east]);
    // Leaflet's overlay for SVG takes any element.
    overlay = L.svgOverlay(paint(grid, index), bounds, { pane: "surface", className: "surface" }).addTo(map);
  };
}

function paint({ pm25, certainty, band_edges: edges, south, north }, index) {
  const colours = [0, ...edges].map((_, level) => channels(colour(`${index}-${level}`)));
  const image = new ImageData(pm25[0].length * ENLARGE, pm25.length * ENLARGE);
  const [top, bottom] = [north, south].map((lat) => MERCATOR.project({ lat, lng: 0 }).y);
  for (let y = 0; y < image.height; y++) {
    // The grid's rows are even in latitude, and the map's are not.
    const { lat } = MERCATOR.unproject({ x: 0, y: mix(top, bottom, (y + 0.5) / image.height) });
    const down = (north - lat) / (north - south);
    for (let x = 0; x < image.width; x++) {
      const across = (x + 0.5) / image.width;
      const value = sample(pm25, across, down);
      if (Number.isNaN(value)) continue;
      let level = 0;
      while (level < edges.length && value > edges[level]) level++;
      const floor = edges[level - 1] ?? 0;
      const within = Math.min((value - floor) / ((edges[level] ?? 2 * floor) - floor), 1);
      const at = 4 * (y * image.width + x);
      const nearer = colours[level + (within < 0.5 ? -1 : 1)] ?? colours[level];
      const lean = BLEND * Math.abs(2 * within - 1);
      for (let i = 0; i < 3; i++) image.data[at + i] = mix(colours[level][i], nearer[i], lean);
      image.data[at + 3] = 255 * OPACITY * fade(sample(certainty, across, down));
    }
  }
  const canvas = Object.assign(document.createElement("canvas"), { width: image.width, height: image.height });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

// Bilinear between the cells' centres, at shares of the width and height. NaN beside a gap.
function sample(grid, across, down) {
  const x = Math.min(Math.max(across * grid[0].length - 0.5, 0), grid[0].length - 1.001);
  const y = Math.min(Math.max(down * grid.length - 0.5, 0), grid.length - 1.001);
  const column = Math.floor(x);
  const row = Math.floor(y);
  const along = (cells) => mix(cells[column] ?? NaN, cells[column + 1] ?? NaN, x - column);
  return mix(along(grid[row]), along(grid[row + 1]), y - row);
}

const fade = (certainty) => (1 - Math.cos(Math.PI * certainty ** 1.5)) / 2;
const mix = (from, to, share) => from + (to - from) * share;
const channels = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
