// A map with no background. A view is { latitude, longitude, scale }: its centre, and pixels per degree north.
const WIDTH = 460, HEIGHT = 360, KM_PER_DEGREE = 111.2;
const CROWD = 1500, MOST_LABELS = 14, SITES_NAMED = 40;

const isPlaced = series => series.latitude !== null && series.longitude !== null;

function extent(values) {
  return values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);
}

function fittedView(sites) {
  const [south, north] = extent(sites.map(site => site.latitude)), [west, east] = extent(sites.map(site => site.longitude));
  const latitude = (south + north) / 2;
  const scale = Math.min((WIDTH - 90) / ((east - west) * squeezeAt(latitude)), (HEIGHT - 60) / (north - south), 2000);
  return { latitude, longitude: (west + east) / 2, scale };
}

const squeezeAt = latitude => Math.max(Math.cos(latitude * Math.PI / 180), 0.1);

function projection(view) {
  const across = view.scale * squeezeAt(view.latitude);
  const x = longitude => WIDTH / 2 + (longitude - view.longitude) * across;
  const y = latitude => HEIGHT / 2 - (latitude - view.latitude) * view.scale;
  const shows = site => isPlaced(site) && Math.abs(x(site.longitude) - WIDTH / 2) <= WIDTH / 2 && Math.abs(y(site.latitude) - HEIGHT / 2) <= HEIGHT / 2;
  return { x, y, across, shows };
}

function movedView(view, right, down) {
  const latitude = Math.min(Math.max(view.latitude - down / view.scale, -85), 85);
  return { ...view, latitude, longitude: view.longitude + right / projection(view).across };
}

const zoomedView = (view, factor) => ({ ...view, scale: Math.min(Math.max(view.scale * factor, 1), 100_000) });

// The point at `x`, `y` stays where it is.
function zoomedAbout(view, factor, { x, y }) {
  const [right, down] = [x - WIDTH / 2, y - HEIGHT / 2];
  return movedView(zoomedView(movedView(view, right, down), factor), -right, -down);
}

const ringsOf = ({ type, coordinates }) => type === "Polygon" ? coordinates : coordinates.flat();
const cornersOf = geometry => ringsOf(geometry).flat().map(([longitude, latitude]) => ({ longitude, latitude }));

function drawShapes(svg, view, { surface, outlines }) {
  const { x, y } = projection(view), point = ([longitude, latitude]) => `${x(longitude).toFixed(1)} ${y(latitude).toFixed(1)}`;
  const path = ({ geometry }) => ringsOf(geometry).map(ring => `M${ring.map(point).join("L")}z`).join("");
  for (const shape of surface) {
    draw(svg, "path", { d: path(shape), fill: shape.colour, opacity: shape.opacity, "fill-rule": "evenodd", class: "surface" });
  }
  for (const shape of outlines) draw(svg, "path", { d: path(shape), class: "outline" });
}

function drawGrid(svg, view) {
  const { x, y, across } = projection(view), halfTall = HEIGHT / 2 / view.scale, halfWide = WIDTH / 2 / across;
  for (const line of multiples(roundStep(halfTall / 2), view.latitude - halfTall, view.latitude + halfTall)) {
    draw(svg, "path", { d: `M0 ${y(line)}H${WIDTH}`, class: "grid" });
    if (y(line) > 26 && y(line) < HEIGHT - 18) draw(svg, "text", { x: 3, y: y(line) - 2 }, `${Math.abs(line)}°${line < 0 ? "S" : "N"}`);
  }
  for (const line of multiples(roundStep(halfWide / 2.5), view.longitude - halfWide, view.longitude + halfWide)) {
    draw(svg, "path", { d: `M${x(line)} 0V${HEIGHT}`, class: "grid" });
    if (x(line) < WIDTH - 110) draw(svg, "text", { x: x(line) + 2, y: 11 }, `${Math.abs(line)}°${line < 0 ? "W" : "E"}`);
  }
  const km = roundStep(40 * KM_PER_DEGREE / view.scale), bar = km * view.scale / KM_PER_DEGREE;
  draw(svg, "path", { d: `M8 ${HEIGHT - 12}v4h${bar}v-4`, fill: "none", stroke: "#566370" });
  draw(svg, "text", { x: bar + 12, y: HEIGHT - 7 }, `${Number(km.toPrecision(1))} km`);
}

// One dot for each site, with its worst warning. In a crowd, one for each few pixels.
function dotsOf(rows, view) {
  const { x, y, shows } = projection(view), dots = new Map(), visible = rows.filter(row => shows(row.series));
  const crowded = new Set(visible.map(row => row.series.site)).size > CROWD;
  for (const row of visible) {
    const cx = x(row.series.longitude), cy = y(row.series.latitude);
    const key = crowded ? Math.round(cx / 6) * HEIGHT + Math.round(cy / 6) : row.series.site, dot = dots.get(key);
    const alert = row.alert || dot?.alert || 0;
    dots.set(key, dot && dot.row.warn_level >= row.warn_level ? { ...dot, alert } : { row, cx, cy, alert });
  }
  return [...dots.values()];
}

// A metropolitan area, such as "Seattle-Tacoma-Bellevue, WA", goes by its first town.
function shortened(name) {
  const first = name.length > 18 ? name.match(/^.{4}[^,-]*/su)[0] : name;
  return first === name && name.length <= 24 ? name : `${first.slice(0, 23)}…`;
}

// Names the areas with most sites, and then the sites. A name goes above, below or beside its place, clear of
// other names and of every alert. Sites' names keep clear of all the dots.
function drawLabels(svg, dots, outlineCentres) {
  const areas = new Map(dots.map(dot => [dot.row.series.area, []]));
  for (const dot of dots) areas.get(dot.row.series.area).push(dot);
  areas.delete("");
  const labels = [...areas].sort(([, a], [, b]) => b.length - a.length).map(([name, own]) => [name, own, "area-name"]);
  labels.push(...outlineCentres.filter(({ area }) => !areas.has(area)).map(centre => [centre.area, [centre], "area-name"]));
  if (dots.length <= SITES_NAMED) labels.push(...dots.map(dot => [dot.row.series.name, [dot], "site-name"]));
  const scaleBar = { x: 70, y: HEIGHT - 10, half: 70 }, buttons = { x: WIDTH - 50, y: 20, half: 50 }, taken = [scaleBar, buttons];
  const boxOf = dot => ({ x: dot.cx, y: dot.cy, half: 7 }), alerts = dots.filter(dot => dot.alert).map(boxOf), all = dots.map(boxOf);
  const letter = svg.clientWidth < WIDTH ? 3.8 : 3.2;
  for (const [name, own, kind] of labels) {
    const text = shortened(name), half = letter * text.length + 2;
    const [west, east] = extent(own.map(dot => dot.cx)), [north, south] = extent(own.map(dot => dot.cy));
    const x = Math.min(Math.max((west + east) / 2, half), WIDTH - half), y = (north + south) / 2;
    const places = [{ x, y: north - 15 }, { x, y: south + 15 }, { x: east + half + 8, y }, { x: west - half - 8, y }];
    const obstacles = [...taken, ...dots.length <= SITES_NAMED ? all : alerts];
    const isInside = at => at.x >= half && at.x <= WIDTH - half && at.y > 18 && at.y < HEIGHT - 6;
    const place = places.find(at => isInside(at) && !obstacles.some(box => Math.abs(box.x - at.x) < box.half + half && Math.abs(box.y - at.y) < 14.5));
    if (!place) continue;
    draw(svg, "text", { x: place.x, y: place.y + 3.5, "text-anchor": "middle", class: kind }, text);
    if (taken.push({ ...place, half }) === MOST_LABELS) break;
  }
}

// `rows` come worst first.
function drawMap(svg, view, rows, shapes, chosen, choose) {
  svg.replaceChildren();
  drawShapes(svg, view, shapes);
  drawGrid(svg, view);
  const dots = dotsOf(rows, view), radius = Math.min(6, Math.max(2.2, 70 / Math.sqrt(dots.length)));
  for (const { row, cx, cy, alert } of [...dots].reverse().sort((a, b) => a.alert - b.alert || a.row.warn_level - b.row.warn_level)) {
    // In a crowd, the worse categories need larger dots to be seen.
    const r = Math.min(6, radius + Math.max(row.warn_level, 0) / 2) + alert / 2;
    const dot = draw(svg, "circle", { cx, cy, r, fill: row.warning.colour, stroke: "#17212b", "stroke-width": r / (alert ? 3.5 : 8), class: alert ? "site alert" : "site" });
    draw(dot, "title", {}, `${row.series.name}: ${row.series.pollutant}, ${row.warning.name}`);
    dot.onclick = () => choose(row);
  }
  const { x, y, shows } = projection(view);
  if (chosen && shows(chosen)) draw(svg, "circle", { cx: x(chosen.longitude), cy: y(chosen.latitude), r: 10, class: "chosen" });
  drawLabels(svg, dots, shapes.outlines.map(({ area, geometry }) => {
    const { latitude, longitude } = fittedView(cornersOf(geometry));
    return { area, cx: x(longitude), cy: y(latitude) + 15 };
  }));
}

// `preview` gets each view during a drag, and `settle` the view that a gesture ends on.
function makeMovable(svg, currentView, preview, settle) {
  let drag = null;
  svg.onpointerdown = event => { drag = { x: event.clientX, y: event.clientY, from: currentView(), to: null }; };
  svg.onpointermove = event => {
    if (!drag || !event.buttons) return;
    const [right, down] = [drag.x - event.clientX, drag.y - event.clientY].map(pixels => pixels * WIDTH / svg.clientWidth);
    // A click on a dot often moves a pixel or two.
    if (!drag.to && Math.hypot(right, down) < 4) return;
    svg.setPointerCapture(event.pointerId);
    preview(drag.to = movedView(drag.from, right, down));
  };
  // The browser cancels a finger's drag when it takes it for scrolling the page.
  svg.onpointercancel = () => {
    drag = null;
    preview(currentView());
  };
  svg.addEventListener("wheel", event => {
    event.preventDefault();
    settle(zoomedAbout(currentView(), 2 ** (-Math.sign(event.deltaY) * Math.min(Math.abs(event.deltaY) / 200, 0.5)), pointIn(svg, event)));
  }, { passive: false });
  svg.onpointerup = () => {
    if (drag?.to) settle(drag.to);
    drag = null;
  };
  svg.onkeydown = event => {
    const move = { ArrowLeft: [-60, 0], ArrowRight: [60, 0], ArrowUp: [0, -60], ArrowDown: [0, 60] }[event.key];
    const zoom = { "+": 2, "=": 2, "-": 0.5 }[event.key];
    if (!(move || zoom) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    settle(move ? movedView(currentView(), ...move) : zoomedView(currentView(), zoom));
  };
}
