// The chosen site's days and hours.
const OBSERVED = "#17212b", PAST = "#e69f00", FORECAST = "#0072b2";

// `labels` names each step along the time axis, and `ticks` has [step, text] for those that are marked.
// `lines` has { values, first, colour }, and `bands` has { step, lower, upper }. The forecast starts at `now`.
function drawChart(svg, { labels, ticks, now, lines, bands, unit, threshold = null, radius = 2.3 }) {
  const width = svg.clientWidth > 700 ? 940 : 460, height = 210, left = 48, right = width - 12, top = 22, bottom = height - 24;
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  svg.replaceChildren();
  const values = [...lines.flatMap(line => line.values), ...bands.map(band => band.upper)], highest = Math.max(...values);
  // A threshold far above the readings would flatten them.
  const showsThreshold = threshold !== null && threshold < 3 * highest;
  const reach = Math.max(highest, showsThreshold ? threshold : 0, 0) || 1, rise = roundStep(reach / 5);
  const ceiling = rise * Math.ceil(reach / rise), floor = Math.min(0, ...values);
  const x = step => left + (right - left) * (step + 0.5) / labels.length;
  const y = value => bottom - (bottom - top) * (value - floor) / (ceiling - floor);

  draw(svg, "rect", { x: x(now - 0.5), y: top, width: Math.max(right - x(now - 0.5), 0), height: bottom - top, fill: "#f3f6f9" });
  draw(svg, "text", { x: 4, y: 10 }, unit);
  for (const tick of multiples(rise, floor, ceiling + rise / 2)) {
    draw(svg, "path", { d: `M${left} ${y(tick)}H${right}`, class: "grid" });
    draw(svg, "text", { x: left - 6, y: y(tick) + 4, "text-anchor": "end" }, tick);
  }
  for (const [step, text] of ticks) {
    draw(svg, "path", { d: `M${x(step)} ${bottom}v4`, stroke: "#888" });
    draw(svg, "text", { x: Math.min(x(step), width - 32), y: bottom + 16, "text-anchor": "middle" }, text);
  }
  if (showsThreshold) draw(svg, "path", { d: `M${left} ${y(threshold)}H${right}`, stroke: "#b3261e", "stroke-dasharray": "5 3" });
  if (threshold !== null) {
    const text = `event level ${threshold}${showsThreshold ? " (dashed)" : " (off the chart)"}`;
    draw(svg, "text", { x: right, y: 11, "text-anchor": "end", style: "fill:#b3261e" }, text);
  }
  const boxes = bands.filter(band => band.upper !== null).map(({ step, lower, upper }) =>
    `M${x(step - 0.5)} ${y(upper)}H${x(step + 0.5)}V${y(lower)}H${x(step - 0.5)}z`);
  draw(svg, "path", { d: boxes.join(""), fill: FORECAST, opacity: 0.25, class: "band" });
  const readings = labels.map(() => []);
  for (const { values, first, colour } of lines) {
    const move = (value, i) => value === null ? "" : `${(values[i - 1] ?? null) === null ? "M" : "L"}${x(first + i)} ${y(value)}`;
    draw(svg, "path", { d: values.map(move).join(""), stroke: colour, class: "line" });
    values.forEach((value, i) => {
      if (value === null) return;
      draw(svg, "circle", { cx: x(first + i), cy: y(value), r: radius, fill: colour });
      const band = colour === FORECAST && bands[i].upper !== null ? ` (${number(bands[i].lower)} to ${number(bands[i].upper)})` : "";
      readings[first + i].unshift(`${colour === OBSERVED ? "observed" : "forecast"} ${number(value)}${band}`);
    });
  }
  const texts = labels.map((label, step) => `${label}: ${readings[step].join(", ") || "no value"}`);
  makeReadable(svg, texts, now, x, draw(svg, "path", { d: `M0 ${top}V${bottom}`, stroke: "#566370", visibility: "hidden" }));
}

// The caption reads out one step, which a pointer, a finger or the arrow keys choose.
function makeReadable(svg, texts, start, x, cursor) {
  const output = svg.parentNode.querySelector("output");
  let at = start;
  function read(step) {
    at = Math.min(Math.max(step, 0), texts.length - 1);
    output.textContent = texts[at];
    cursor.setAttribute("transform", `translate(${x(at)})`);
    cursor.removeAttribute("visibility");
  }
  output.textContent = "";
  svg.onfocus = () => read(at);
  svg.onpointerdown = svg.onpointermove = event => read(Math.round((pointIn(svg, event).x - x(0)) / (x(1) - x(0))));
  svg.onkeydown = event => {
    const step = { ArrowLeft: at - 1, ArrowRight: at + 1, PageUp: at - 24, PageDown: at + 24, Home: 0, End: Infinity }[event.key];
    if (step === undefined || event.altKey) return;
    event.preventDefault();
    read(step);
  };
}

function drawDays(svg, series, days) {
  const now = series.rows[0].day;
  const lines = [
    { values: series.past ?? [], first: 0, colour: PAST },
    { values: series.observed ?? [], first: 0, colour: OBSERVED },
    { values: series.rows.map(row => row.forecast), first: now, colour: FORECAST },
  ];
  const ticks = days.map((day, step) => [step, day]).filter(([step]) => (now - step) % 7 === 0);
  const bands = series.rows.map(row => ({ step: row.day, lower: row.lower, upper: row.upper }));
  drawChart(svg, { labels: days, ticks, now, lines, bands, unit: series.unit, threshold: series.threshold });
}

function drawHours(svg, { hours, unit }, times) {
  const now = hours.observed.length, wide = svg.clientWidth > 700;
  const lines = [{ values: hours.observed, first: 0, colour: OBSERVED }, { values: hours.forecast, first: now, colour: FORECAST }];
  const tickAt = time => time.endsWith("00:00") ? time.split(",")[0] : wide && time.endsWith("12:00") ? "12:00" : "";
  const ticks = times.map((time, step) => [step, tickAt(time)]).filter(([, text]) => text);
  const bands = hours.upper.map((upper, i) => ({ step: now + i, lower: hours.lower[i], upper }));
  drawChart(svg, { labels: times, ticks, now, lines, bands, unit, radius: 1.6 });
}
