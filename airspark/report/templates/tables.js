// The columns of the table of sites, and of the chosen site's days. `key` sorts; `show` defaults to it.
function warningOf(row, isBrief = false) {
  const chip = make("span", row.warning.name, `chip level${row.warn_level}`), isCentral = row.warn_level === row.level;
  if (isCentral && row.index && !isBrief) chip.append(" ", make("span", row.index, "index"));
  const note = row.override || (isCentral || isBrief ? "" : `Central forecast: ${[row.category.name, row.index].filter(Boolean).join(", ")}`);
  return [chip, ...row.alert ? [" ", make("b", "Alert", "alerting")] : [], ...note ? [make("small", note)] : []];
}

// Rows come ranked by their warning.
const WARNING = { title: "Warning", key: row => -row.rank, show: warningOf };
const BRIEF_WARNING = { ...WARNING, show: row => warningOf(row, true) };
const CHANCE = { title: "Chance", key: row => row.probability, show: row => chance(row.probability), numeric: true };
const AMOUNT = { title: "Forecast", key: row => row.forecast, show: row => `${number(row.forecast)} ${row.series.unit}`, numeric: true };
const caveatOf = row => row.caveat ? [make("div", make("mark", row.caveat))] : [];
const siteOf = row => [make("button", row.series.name), make("small", row.series.area), ...caveatOf(row)];

const SITE_COLUMNS = [
  { title: "Site", key: row => row.series.name, show: siteOf, textual: true },
  { title: "Pollutant", key: row => row.series.pollutant, textual: true },
  BRIEF_WARNING, CHANCE, AMOUNT,
];
const DAY_COLUMNS = [
  { title: "Day", key: row => row.label },
  // The numbers come first, where a phone shows them without scrolling.
  AMOUNT,
  { title: "80% interval", key: row => row.upper, show: row => `${number(row.lower)} to ${number(row.upper)}`, numeric: true },
  CHANCE,
  { title: "Cut", key: row => row.alert_cut, show: row => chance(row.alert_cut), numeric: true },
  { title: "SVM vote", key: row => row.vote, show: row => row.vote === null ? "–" : `${row.vote}%`, numeric: true },
  WARNING,
  { title: "Main reasons", key: row => row.caveat + row.reasons, show: row => [...caveatOf(row), row.reasons] },
];

// Writes the headings, and returns the columns that have something to show.
function startTable(table, columns, rows, heading = column => column.title) {
  const used = columns.filter(column => rows.some(row => (column.key(row) ?? "") !== ""));
  table.tHead.rows[0].append(...used.map(column => make("th", heading(column), column.numeric ? "n" : "")));
  return used;
}

function tableRow(columns, row, isChosen) {
  const cells = columns.map(column => make("td", (column.show ?? column.key)(row), column.numeric ? "n" : ""));
  const line = make("tr", cells, isChosen ? "chosen" : "");
  if (isChosen) line.ariaCurrent = "true";
  return line;
}

const compareNames = new Intl.Collator(undefined, { numeric: true }).compare;

function sortedBy({ column, sign }, rows) {
  const compare = column.textual ? compareNames : (a, b) => a - b;
  return [...rows].sort((a, b) => sign * compare(column.key(a), column.key(b)));
}
