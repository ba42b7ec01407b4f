// The filters, map, charts and table are all drawn from one state, which is kept in the address.
const PAGE = 8, FILTERS = ["search", "area", "pollutant", "day", "only"];

// Accents, case, spaces and punctuation do not count in a search.
const plain = text => text.normalize("NFD").replace(/[^\p{L}\p{N}]/gu, "").toLowerCase();

function records(columns) {
  const entries = Object.entries(columns), { length } = entries.find(([, column]) => !column.codes)[1];
  const made = Array.from({ length }, () => ({}));
  for (const [key, column] of entries) made.forEach((record, i) => { record[key] = column.codes ? column.texts[column.codes[i]] : column[i]; });
  return made;
}

// Rows come worst first. A series lacks `observed` or `hours` if the page had no room for them.
function readData(data) {
  const series = records(data.series), rows = records(data.rows);
  for (const each of series) Object.assign(each, { rows: [], text: [each.site, each.name, each.area].map(plain).join(" ") });
  rows.forEach((row, rank) => {
    const [category, warning] = [row.level, row.warn_level].map(level => data.categories.at(level));
    const index = row.aqi === null ? "" : `${data.index} ${row.aqi}`;
    Object.assign(row, { rank, category, warning, index, series: series[row.series], date: data.dates[row.day], label: data.days[row.day] });
    row.series.rows.push(row);
  });
  for (const each of series) each.rows.sort((a, b) => a.day - b.day);
  for (const hours of data.hours ? records(data.hours.series) : []) series[hours.number].hours = hours;
  for (const number of data.hours?.left_out ?? []) series[number].hoursLeftOut = true;
  return { series, rows };
}

function explore(data) {
  const { series, rows } = readData(data), controls = $(".controls"), map = $("#map svg");
  const placed = series.filter(isPlaced), areas = data.series.area.texts.filter(Boolean).sort(compareNames);
  const dayColumns = startTable($("#site-days"), DAY_COLUMNS, rows), columns = startTable($("#table"), SITE_COLUMNS, rows, sortButton);
  // `state` has the filters, `site` and `chart` (the chosen site and its pollutant), and `view` once the map is moved.
  let state, matches, listed, view, chosen, lastGesture, shown = PAGE, order = { column: BRIEF_WARNING, sign: -1 };
  for (const shape of data.surface) shape.colour = data.categories.find(each => each.name === shape.category).colour;
  const corners = data.outlines.flatMap(shape => cornersOf(shape.geometry));

  function restore() {
    const saved = new URLSearchParams(location.hash.slice(1));
    controls.reset();
    for (const name of FILTERS) {
      const control = controls[name], value = saved.get(name);
      if (value && (!control.options || [...control.options].some(option => option.value === value))) control.value = value;
    }
    const [latitude, longitude, scale] = (saved.get("view") ?? "").split(",").map(Number);
    const moved = Number.isFinite(latitude + longitude + scale) ? zoomedView(movedView({ latitude, longitude, scale: scale || 1 }, 0, 0), 1) : null;
    state = { site: saved.get("site"), chart: saved.get("chart"), view: placed.length ? moved : null };
    for (const name of FILTERS) state[name] = controls[name].value;
    shown = PAGE;
    lastGesture = null;
    show();
  }

  // Each change is a step for Back. Typing a search, or moving the map, is one step however long it goes on.
  function change(changes, keepsSite = true, gesture = null) {
    Object.assign(state, changes);
    show(keepsSite);
    const saved = { ...state, view: state.view && [view.latitude, view.longitude, view.scale].map(value => value.toFixed(4)) };
    const address = `#${new URLSearchParams(Object.entries(saved).filter(([, value]) => value))}`;
    if (address !== location.hash) history[gesture && gesture === lastGesture ? "replaceState" : "pushState"](null, "", address);
    lastGesture = gesture;
  }

  const choose = row => change({ site: row.series.site, chart: row.series.pollutant });
  const moveMap = to => change({ view: to }, true, "map");

  function showMap(at) {
    // The surface is of the worst pollutant, so it would mislead under another's dots.
    const isShaded = !state.pollutant || data.series.pollutant.texts.length === 1;
    const surface = data.surface.filter(shape => isShaded && shape.date === state.day);
    drawMap(map, at, matches, { surface, outlines: data.outlines }, chosen, choose);
  }

  function show(keepsSite = true) {
    const wanted = state.search.split(/\s+/).map(plain);
    const isFound = each => wanted.every(word => each.text.includes(word)) && (!state.area || each.area === state.area);
    matches = rows.filter(row => row.date === state.day && (!state.only || row[state.only])
      && (!state.pollutant || row.series.pollutant === state.pollutant) && isFound(row.series));
    const found = placed.filter(isFound);
    view = state.view ?? (placed.length ? fittedView(found.length && found.length < placed.length ? found : [...placed, ...corners]) : null);
    const shows = state.view ? projection(view).shows : () => true;
    listed = sortedBy(order, matches.filter(row => shows(row.series)));

    const ofSite = series.filter(each => each.site === state.site);
    chosen = ofSite.find(each => each.pollutant === (state.pollutant || state.chart)) ?? (state.pollutant ? null : ofSite[0]);
    if (!ofSite.length || (!keepsSite && !listed.some(row => row.series === chosen))) {
      chosen = listed[0]?.series;
      state.site = chosen?.site;
    }
    state.chart = chosen?.pollutant ?? state.chart;
    showChosen(state.site && ofSite[0]);
    showTable();
    if (view) showMap(view);
    $("#whole-map").hidden = !state.view;
  }

  function showChosen(site) {
    const nothing = site ? `${site.name} has no ${state.pollutant} forecast` : "No forecast matches the filters";
    $("#site h3").textContent = chosen ? `${chosen.name}: ${chosen.pollutant}` : nothing;
    for (const part of ["#chart", "#site .legend", "#site-days"]) $(part).toggleAttribute("hidden", !chosen);
    $("#hours").hidden = !chosen?.hours;
    $("#chart-note").textContent = [
      chosen && !listed.some(row => row.series === chosen) && "This site is not in the table now: the filters or the map leave it out.",
      chosen && !chosen.observed && "The page has room for the past days of the worst monitors only.",
      chosen?.hoursLeftOut && "The page has room for the hours of the worst monitors only; hourly.csv has all that are forecast.",
    ].filter(Boolean).join(" ");
    $("#site-days tbody").replaceChildren(...(chosen?.rows ?? []).map(row => tableRow(dayColumns, row, row.date === state.day)));
    if (!chosen) return $("#chart svg").replaceChildren();
    $("#past-key").hidden = !chosen.past?.some(value => value !== null);
    drawDays($("#chart svg"), chosen, data.days);
    if (chosen.hours) drawHours($("#hours svg"), chosen, data.hours.times[chosen.zone]);
  }

  function showTable() {
    // The chosen site is listed even if it ranks below the rows that are shown.
    const page = listed.filter((row, place) => place < shown || row.series === chosen);
    $("#table tbody").replaceChildren(...page.map(siteRow));
    columns.forEach((each, i) => {
      $("#table thead tr").children[i].ariaSort = each !== order.column ? "none" : order.sign > 0 ? "ascending" : "descending";
    });
    const day = data.days[data.dates.indexOf(state.day)], where = state.view ? ", in the map's view" : "";
    $("#count").textContent = `${page.length} of ${count(listed.length, "forecast")} for ${day}${where}`;
    $("#more").hidden = page.length === listed.length;
  }

  function siteRow(row) {
    const line = tableRow(columns, row, row.series === chosen);
    line.cells[0].title = row.series.site;
    line.onclick = event => {
      choose(row);
      $("#table .chosen button").focus({ preventScroll: true });
      // A key has no `detail`, and its user must go on seeing the row.
      if (event.detail) $("#site h3").scrollIntoView({ block: "nearest" });
    };
    line.onkeydown = event => {
      const next = { ArrowDown: line.nextElementSibling, ArrowUp: line.previousElementSibling }[event.key];
      if (!next) return;
      event.preventDefault();
      next.querySelector("button").focus();
    };
    return line;
  }

  function sortButton(column) {
    const button = make("button", column.title);
    button.onclick = () => {
      order = { column, sign: order.column === column ? -order.sign : column.textual ? 1 : -1 };
      show();
    };
    return button;
  }

  function showMore() {
    const first = shown;
    shown += Math.min(3 * shown, 500);
    showTable();
    $("#table tbody").rows[first]?.querySelector("button").focus();
  }

  $("#area").append(...areas.map(area => new Option(area, area)));
  $("#area").hidden = !areas.length;
  $("#map").hidden = !placed.length;
  controls.onsubmit = event => event.preventDefault();
  for (const name of FILTERS) {
    // Another day or pollutant is a question about the same site; a search is one about others.
    const movesMap = name === "search" || name === "area", keepsSite = name === "day" || name === "pollutant";
    controls[name][name === "search" ? "oninput" : "onchange"] = ({ target }) => {
      shown = PAGE;
      change({ [name]: target.value, view: movesMap ? null : state.view }, keepsSite, name === "search" ? name : null);
    };
  }
  for (const link of document.querySelectorAll("a.explore")) {
    link.onclick = event => {
      event.preventDefault();
      history.pushState(null, "", link.hash);
      restore();
      $("#sites h2").focus({ preventScroll: true });
      $("#sites").scrollIntoView();
    };
  }
  // A link to a heading, such as #trust, leaves the address alone, so that it goes on holding the state.
  for (const link of document.querySelectorAll("a[href^='#']:not(.explore)")) {
    link.onclick = event => {
      event.preventDefault();
      history.pushState(null, "", location.href);
      const heading = $(`${link.hash} h2`);
      heading.tabIndex = -1;
      heading.focus({ preventScroll: true });
      heading.scrollIntoView();
    };
  }
  addEventListener("popstate", restore);
  $("#more").onclick = showMore;
  $("#zoom-in").onclick = () => moveMap(zoomedView(view, 2));
  $("#zoom-out").onclick = () => moveMap(zoomedView(view, 0.5));
  $("#whole-map").onclick = () => {
    change({ view: null });
    map.focus();
  };
  makeMovable(map, () => view, showMap, moveMap);
  restore();
}

addEventListener("beforeprint", () => document.querySelectorAll("details.printed").forEach(details => { details.open = true; }));
if ($("#sites")) explore(JSON.parse($("#data").textContent));
