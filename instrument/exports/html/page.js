// Text from the profile reaches the page only through text nodes, never as markup.
const MAX_TABLE_ROWS = 300;
const byId = (id) => document.getElementById(id);
const packed = new Blob([Uint8Array.from(atob(byId("data").textContent), (c) => c.charCodeAt(0))]);
const data = await new Response(packed.stream().pipeThrough(new DecompressionStream("deflate"))).json();
const places = data.places.map(([short, name, definition, span, file, line, column, endLine, endColumn]) => (
  { short, name, definition, span, file, line, column, endLine, endColumn }));
const rows = data.rows.map(([place, stack, type, importing, estimated, ...values]) => (
  { place: places[place], stack, type: data.types[type], importing, estimated, values }));
const state = { measure: 0, unit: 0, by: 0, sort: null, descending: true };

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

const valueOf = (row, unit = state.unit) => row.values[2 * state.measure + unit];
const number = (value, unit = state.unit) =>
  (data.isTime && unit === 0 ? value / 1e6 : value).toLocaleString("en", { maximumFractionDigits: 1 });
const amount = (value, unit = state.unit) =>
  `${number(value, unit)} ${data.titles[unit].toLowerCase().replace("count", "objects")}`;
const sum = (items, unit) => items.reduce((total, row) => total + valueOf(row, unit), 0);
// "~" if a sum over these rows includes an estimate.
const mark = (items, unit) => (items.some((row) => row.estimated && valueOf(row, unit)) ? "~" : "");
const amountOf = (items, unit) => mark(items, unit) + amount(sum(items, unit), unit);
const shownRows = () => rows.filter((row) => (valueOf(row, 0) || valueOf(row, 1)) && (byId("imports").checked || !row.importing));
const matches = (text) => text.toLowerCase().includes(byId("search").value.toLowerCase());

// ---- Flame graph ----

function callersOf(row) {
  const callers = [];
  for (let entry = row.stack; entry >= 0; entry = data.stacks[entry][1]) callers.push(places[data.stacks[entry][0]]);
  return callers.reverse();
}

function flameTree() {
  const root = { name: "all", value: 0, index: new Map(), children: [] };
  for (const row of shownRows().filter((row) => valueOf(row))) {
    const path = [...callersOf(row), row.place]
      .map((place) => ({ key: place.name + place.definition, name: place.name, place }));
    if (row.type) path.push({ key: row.type, name: mark([row]) + row.type, place: row.place, isType: true });
    let node = root;
    node.value += valueOf(row);
    node.mark ||= mark([row]);
    for (const step of path) {
      if (!node.index.has(step.key)) {
        node.children.push({ ...step, value: 0, index: new Map(), children: [] });
        node.index.set(step.key, node.children.at(-1));
      }
      node = node.index.get(step.key);
      node.value += valueOf(row);
      node.mark ||= mark([row]);
    }
  }
  return root;
}

function colour(node) {
  const hash = [...node.data.name].reduce((total, c) => (total * 31 + c.codePointAt(0)) % 997, 7);
  if (node.highlight) return "#e879f9";
  if (!node.data.place) return "#b9c2d0";
  return node.data.isType ? `hsl(${190 + (hash % 35)} 65% 74%)` : `hsl(${16 + (hash % 32)} 88% 70%)`;
}

let chart;
function drawFlame() {
  const tree = flameTree();
  byId("flame").replaceChildren();
  chart = vendor.flamegraph()
    .width(byId("flame").clientWidth).cellHeight(22).inverted(true).minFrameSize(2).transitionDuration(0)
    .sort((a, b) => b.data.value - a.data.value).selfValue(false).setColorMapper(colour)
    .getName((node) => (node.data.isType || !node.data.place ? node.data.name : node.data.place.short))
    .setSearchMatch((node, term) => term !== "" && matches(node.data.name))
    .setLabelHandler((node) => [node.data.name, node.data.isType ? "" : node.data.place?.definition ?? "",
      `${node.data.mark ?? ""}${amount(node.data.value)}, ${(100 * node.data.value / (tree.value || 1)).toFixed(1)}%`].join("  "))
    .setDetailsHandler((text) => { byId("details").textContent = text ?? ""; })
    .onClick((node) => node.data.place && showSource(node.data.place));
  vendor.select("#flame").datum(tree).call(chart);
  if (byId("search").value) chart.search(byId("search").value);
}

// ---- Table ----

const GROUPINGS = [
  { title: "Function", columns: ["Function", "Where"], cells: (row) => [row.place.name, row.place.definition] },
  { title: "Type", columns: ["Type"], cells: (row) => [row.type] },
  { title: "Site", columns: ["Function", "Where", "Type"], cells: (row) => [row.place.name, row.place.span, row.type] },
];

function tableGroups(shown) {
  const groups = new Map();
  for (const row of shown) {
    const cells = GROUPINGS[state.by].cells(row), key = JSON.stringify(cells);
    if (!groups.has(key)) groups.set(key, { cells: [0, 0, ...cells], marks: ["", ""], heaviest: row });
    const group = groups.get(key);
    for (const unit of [0, 1]) {
      group.cells[unit] += valueOf(row, unit);
      group.marks[unit] ||= mark([row], unit);
    }
    if (valueOf(row) > valueOf(group.heaviest)) group.heaviest = row;
  }
  const column = state.sort ?? state.unit, sign = state.descending ? -1 : 1;
  return [...groups.values()].filter((group) => matches(group.cells.slice(2).join(" "))).sort((a, b) =>
    sign * (column < 2 ? a.cells[column] - b.cells[column] : a.cells[column].localeCompare(b.cells[column])));
}

function drawTable() {
  const shown = shownRows(), total = sum(shown, state.unit) || 1, groups = tableGroups(shown);
  const titles = [...data.titles, ...GROUPINGS[state.by].columns], sorted = state.sort ?? state.unit;
  byId("table").tHead.replaceChildren(element("tr", "", element("th", "number", "%"), ...titles.map((title, column) => {
    const button = element("button", "", title + (column !== sorted ? "" : state.descending ? " ↓" : " ↑"));
    button.onclick = () => {
      Object.assign(state, { sort: column, descending: column === sorted ? !state.descending : column < 2 });
      drawTable();
    };
    return element("th", column < 2 ? "number" : "", button);
  })));
  byId("table").tBodies[0].replaceChildren(...groups.slice(0, MAX_TABLE_ROWS).map((group) => {
    const share = 100 * group.cells[state.unit] / total;
    const line = element("tr", "", element("td", "number", share.toFixed(1)), ...group.cells.map((cell, column) =>
      column < 2 ? element("td", "number", group.marks[column] + number(cell, column)) : element("td", titles[column].toLowerCase(), cell)));
    line.firstChild.style.background = `linear-gradient(90deg, var(--bar) ${share}%, transparent 0)`;
    line.onclick = () => {
      document.querySelector(".chosen")?.classList.remove("chosen");
      line.classList.add("chosen");
      showSource(group.heaviest.place);
    };
    return line;
  }));
  const hidden = groups.length - MAX_TABLE_ROWS;
  byId("more").textContent = hidden > 0 ? `${hidden.toLocaleString("en")} more: search to narrow them down.` : "";
  byId("table").tBodies[0].firstChild?.click();
}

// ---- Source ----

function markedLine(text, line, place) {
  if (line < place.line || line > place.endLine) return [text];
  const bytes = new TextEncoder().encode(text); // columns count UTF-8 bytes
  const start = line === place.line ? place.column ?? 0 : 0;
  const end = line === place.endLine ? place.endColumn ?? bytes.length : bytes.length;
  const part = (from, to) => new TextDecoder().decode(bytes.slice(from, to));
  return [part(0, start), element("mark", "", part(start, end)), part(end)];
}

function showSource(place) {
  const [file, lines] = data.sources[place.file] ?? [place.span, null], pane = byId("source");
  byId("file").textContent = file.split("/").slice(-3).join("/") || "Source";
  if (!lines) return pane.replaceChildren("The profile has no source for this place.");
  const margins = new Map(), marks = new Map();
  for (const row of shownRows().filter((row) => row.place.file === place.file)) {
    margins.set(row.place.line, (margins.get(row.place.line) ?? 0) + valueOf(row));
    marks.set(row.place.line, marks.get(row.place.line) || mark([row]));
  }
  pane.replaceChildren();
  for (const [key, text] of Object.entries(lines)) {
    const line = Number(key), margin = margins.get(line) ? marks.get(line) + number(margins.get(line)) : "";
    if (pane.firstChild && !(line - 1 in lines)) pane.append(element("div", "where", "⋯".padStart(16)));
    pane.append(element("div", "", element("span", "margin", margin), element("span", "line", key), ...markedLine(text, line, place)));
  }
  pane.scrollTop = (pane.querySelector("mark")?.offsetTop ?? 0) - 160;
}

// ---- Timeline and controls ----

function drawTimeline({ seconds, allocated, live, resident, isEstimate }) {
  byId("timeline").hidden = false;
  const charts = [["resident", resident, "Resident"], ["allocated", allocated, "Allocated per step"], ["live", live, "Alive"]];
  for (const [name, values, caption] of charts.filter(([, values]) => values.length)) {
    const sign = isEstimate && name !== "resident" ? "~" : "";
    const highest = Math.max(...values, 1);
    byId("timeline").append(element("div", "where", `${caption}: up to ${sign}${amount(highest, 0)}, over ${seconds.toFixed(2)} s`));
    vendor.select("#timeline").append("svg").attr("viewBox", `0 0 ${values.length} 100`).attr("preserveAspectRatio", "none")
      .append("path").attr("class", name)
      .attr("d", `M0 100${values.map((value) => `V${100 - 100 * Math.max(value, 0) / highest}h1`).join("")}V100Z`);
  }
}

function drawAll() {
  const shown = shownRows(), imports = byId("imports").checked ? [] : rows.filter((row) => row.importing);
  byId("total").textContent = `${amountOf(shown, 0)} · ${amountOf(shown, 1)}` +
    (sum(imports, 0) ? ` · ${amountOf(imports, 0)} more in imports` : "");
  drawFlame();
  drawTable();
}

function addSwitch(name, titles) {
  byId(name).append(...titles.map((title, index) => {
    const button = element("button", "", title);
    button.ariaPressed = index === 0;
    button.onclick = () => {
      for (const other of byId(name).children) other.ariaPressed = other === button;
      Object.assign(state, { [name]: index, sort: null, descending: true });
      (name === "by" ? drawTable : drawAll)();
    };
    return button;
  }));
}

document.title = `aprof: ${data.heading}`;
byId("heading").textContent = data.heading;
for (const note of data.notes) byId("notes").append(element("li", "", note));
byId("alerts").append(...data.alerts.map((alert) => element("p", "", alert)));
byId("balance").append(...data.balance.map((text) => element("p", "", text)));
addSwitch("measure", ["Allocated", "Live"]);
addSwitch("unit", data.titles);
addSwitch("by", GROUPINGS.map((grouping) => grouping.title));
byId("measure").hidden = !data.hasLive;
byId("imports-label").hidden = !rows.some((row) => row.importing);
byId("imports").checked = data.imports || rows.every((row) => row.importing);
byId("imports").onchange = drawAll;
byId("search").oninput = () => { chart.search(byId("search").value); drawTable(); };
byId("reset").onclick = () => chart.resetZoom();
window.onresize = drawFlame;
if (data.timeline) drawTimeline(data.timeline);
drawAll();
