"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const { report, drawn } = data;
const LAYERS = { hillshade: "Hillshade of class 2", classes: "Classes from above", density: "Density and voids" };
if (report.reference) LAYERS.errors = "Errors against the reference";
const MARKERS_ON_THE_MAP = 50, STANDARD_CHECKPOINTS = 30;
const tileIndex = new Map(report.tiles.map((tile, index) => [tile.name, index]));

// Elements. Strings become text nodes, and nothing here parses markup.

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(3)) if (child) element.append(child);
  return element;
}
const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function grouped(items, key) {
  const groups = new Map();
  for (const item of items) (groups.get(key(item)) ?? groups.set(key(item), []).get(key(item))).push(item);
  return groups;
}

const formats = [];
function number(value, digits = 0) {
  formats[digits] ??= new Intl.NumberFormat("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
  return value == null ? "–" : formats[digits].format(value);
}
const share = (part, whole) => (whole ? (100 * part) / whole : null);
const percent = (value) => (value == null ? "–" : value > 0 && value < 0.05 ? "<0.1%" : `${number(value, 1)}%`);
const centimetres = (metres) => (metres == null ? null : 100 * metres);
const area = (metres) => (metres >= 1e6 ? [number(metres / 1e6, 2), "km²"] : [number(metres / 1e4, 2), "ha"]);
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const className = (code) => `${report.class_names[code]} (${code})`;
const section = (id, title, ...children) => html("section", { id }, html("h2", {}, title), ...children);
const legend = (entries) =>
  html("div", { class: "legend" }, entries.map(([text, colour]) =>
    html("span", {}, colour && html("i", { style: `background:${colour}` }), text)));

/** A table that sorts by any column. A column is [title, value of a row, decimals or a class name, its element]. */
function table(columns, rows) {
  const style = ([, , kind]) => ({ class: typeof kind === "number" ? "number" : kind ?? "" });
  const lines = rows.map((row) => ({
    row,
    element: html("tr", {}, columns.map((column) => {
      const [, value, kind, shown] = column;
      return html("td", style(column), shown ? shown(row) : typeof kind === "number" ? number(value(row), kind) : value(row));
    })),
  }));
  const body = html("tbody", {}, lines.map((line) => line.element));
  const heads = columns.map((column, at) => html("th", style(column), html("button", { click: () => sort(at) }, column[0])));
  function sort(at) {
    const sign = heads[at].getAttribute("aria-sort") === "descending" ? 1 : -1, value = columns[at][1];
    heads.forEach((head, other) => head.setAttribute("aria-sort", other !== at ? "none" : sign > 0 ? "ascending" : "descending"));
    lines.sort((one, other) => {
      const a = value(one.row), b = value(other.row);
      return (a == null) - (b == null) || sign * (a < b ? -1 : a > b ? 1 : 0);
    });
    for (const line of lines) body.append(line.element);
  }
  const element = html("div", { class: "scroll" }, html("table", {}, html("thead", {}, html("tr", {}, heads)), body));
  element.keep = (wanted) => lines.forEach((line) => (line.element.hidden = !wanted(line.row)));
  return element;
}

/** Buttons of which one is pressed, from [value, title] pairs. */
function choices(options, choose) {
  const buttons = options.map(([value, title], at) =>
    html("button", {
      "aria-pressed": at === 0,
      click(event) {
        for (const button of buttons) button.setAttribute("aria-pressed", button === event.currentTarget);
        choose(value);
      },
    }, title));
  return html("div", { class: "controls" }, buttons);
}

const tileLink = (name, rank) =>
  name != null && html("button", { class: "name", click: () => showTile(tileIndex.get(name), rank, true) }, name);

// Plans: maps and pictures. They are drawn relative to their north-west corner, since SVG has single precision.

function plan(indices, label) {
  const edge = (at, pick) => indices.map((index) => drawn[index].frame[at]).reduce((a, b) => pick(a, b));
  const west = edge(0, Math.min), north = edge(3, Math.max);
  const width = edge(2, Math.max) - west, height = north - edge(1, Math.min), size = Math.max(width, height);
  const [across, down] = [Math.max(width, size / 2), Math.max(height, size / 3)];
  const [left, top] = [(width - across) / 2, (height - down) / 2];
  const element = svg("svg", { class: "plan", role: "img", "aria-label": label, viewBox: [left, top, across, down].join(" ") });
  const box = ([x0, y0, x1, y1]) => ({ x: x0 - west, y: north - y1, width: x1 - x0, height: y1 - y0 });
  const image = (index, layer) => {
    const picture = drawn[index].pictures[layer];
    return picture && svg("image", {
      ...box(drawn[index].frame), preserveAspectRatio: "none", class: layer === "hillshade" || indices.length > 1 ? "" : "sharp",
      href: `data:image/webp;base64,${picture}`,
    });
  };
  const [groups, marks] = [svg("g"), svg("g")];
  element.append(groups, marks);
  /** Markers and the scale bar keep their size on the screen, so they are drawn again when the plan's changes. */
  function annotate(places, chosen) {
    new ResizeObserver(([{ contentRect }]) => {
      const pixel = Math.max(across / contentRect.width, down / contentRect.height);
      if (!Number.isFinite(pixel)) return;
      const unit = report.tiles[indices[0]].metres_per_unit[0], metres = roundLength((across / 4) * unit);
      const [x, y] = [left + 10 * pixel, top + down - 10 * pixel];
      marks.replaceChildren(
        ...[...places].reverse().map((place) => {
          const [cx, cy] = [place.x - west, north - place.y], right = cx < left + across - 40 * pixel;
          const click = (event) => {
            event.stopPropagation();
            showTile(tileIndex.get(place.tile), place.rank, true);
          };
          return svg("g", { class: place.rank === chosen ? "marker chosen" : "marker", click },
            svg("title", {}, `${place.rank}. ${place.description}`),
            ["halo", "ring"].map((part) => svg("circle", { class: part, cx, cy, r: 9 * pixel })),
            svg("text", {
              x: cx + (right ? 12 : -12) * pixel, y: Math.min(Math.max(cy + 4 * pixel, top + 12 * pixel), top + down - 2 * pixel),
              "font-size": 12 * pixel, "text-anchor": right ? "start" : "end",
            }, `${place.rank}`));
        }),
        svg("path", { d: `M${x} ${y - 4 * pixel}v${4 * pixel}h${metres / unit}v${-4 * pixel}` }),
        svg("text", { x: x + 4 * pixel, y: y - 6 * pixel, "font-size": 11 * pixel }, `${number(metres, metres < 1 ? 1 : 0)} m`));
    }).observe(element);
  }
  return { element, groups, box, image, annotate };
}

function roundLength(most) {
  const power = 10 ** Math.floor(Math.log10(most));
  return power * ([5, 2].find((factor) => factor * power <= most) ?? 1);
}

function layerLegend(layer, classes) {
  const { steps, colours } = data.density;
  return legend({
    hillshade: [["Lit from the north-west"]],
    classes: Object.keys(classes).map((code) => [className(code), data.colours[code]]),
    density: [["Pulses/m²"], ...colours.map((colour, at) => [at ? `${steps[at - 1]}+` : `<${steps[0]}`, colour]), ["void", data.void]],
    errors: data.errors,
  }[layer]);
}

function mapSection() {
  const sites = [...grouped(Object.keys(drawn).map(Number), (index) => drawn[index].site).values()];
  sites.sort((one, other) => other.length - one.length);
  const key = html("div"), plans = sites.map((indices) => ({ indices, ...plan(indices, "Map of the tiles") }));
  function show(layer) {
    for (const { indices, groups, image } of plans) groups.firstChild.replaceWith(svg("g", {}, indices.map((index) => image(index, layer))));
    key.replaceChildren(layerLegend(layer, report.summary.classes));
  }
  const figures = plans.map(({ indices, element, groups, box, annotate }) => {
    const names = new Set(indices.map((index) => report.tiles[index].name)), first = report.tiles[indices[0]];
    groups.append(svg("g"), svg("g", {}, indices.map((index) =>
      svg("rect", { ...box(report.tiles[index].bounds), class: "tile", "data-tile": index, click: () => showTile(index, null, true) },
        svg("title", {}, report.tiles[index].name)))));
    annotate(report.places.slice(0, MARKERS_ON_THE_MAP).filter((place) => names.has(place.tile)));
    const caption = indices.length > 1 ? `${counted(indices.length, "tile")}, ${first.crs ?? "no CRS"}` : first.name;
    return html("figure", { class: sites.length === 1 || indices.length > 4 ? "large" : "" },
      element, html("figcaption", { class: "name soft" }, caption));
  });
  show("hillshade");
  const marked = Math.min(report.places.length, MARKERS_ON_THE_MAP);
  const first = report.places.length > marked ? `first ${marked} ` : "";
  return section("map", "Map", choices(Object.entries(LAYERS), show), html("div", { class: "maps" }, figures), key,
    html("p", { class: "soft" }, "North is up. Click a tile to see it below. ", marked > 0 && `Rings mark the ${first}places to inspect.`));
}

// One tile

const tileView = html("section", { id: "tile" });

function sectionDrawing(place) {
  const flat = data.sections[place.rank], points = [];
  for (let at = 0; at < flat.length; at += 3) points.push([flat[at] / 10, flat[at + 1] / 10, flat[at + 2]]);
  const reach = Math.max(25, ...points.map(([east]) => Math.abs(east)));
  const low = Math.min(-2, ...points.map(([, up]) => up)), high = Math.max(2, ...points.map(([, up]) => up));
  const perMetre = 142 / reach, stretch = Math.min(100 / (high - low), 2 * perMetre);
  const x = (east) => 150 + east * perMetre, y = (up) => 58 - (up - (low + high) / 2) * stretch;
  const ground = points.filter(([, , code]) => code === 2);
  const [wide, tall] = [roundLength(60 / perMetre), roundLength(50 / stretch)];
  return svg("svg", { class: "plan", viewBox: "0 0 300 130", role: "img", "aria-label": "Section from west to east" },
    svg("polyline", { points: ground.map(([east, up]) => `${x(east)},${y(up)}`).join(" "), fill: "none", stroke: "#7a5c2e", "stroke-width": 0.8 }),
    points.map(([east, up, code]) => svg("circle", { cx: x(east), cy: y(up), r: 1.5, fill: code === 2 ? "#7a5c2e" : data.colours[code] })),
    svg("g", { class: "marker" }, svg("circle", { cx: x(0), cy: y(0), r: 7 })),
    svg("path", { d: `M6 ${124 - tall * stretch}V124h${wide * perMetre}`, style: "stroke-width:1" }),
    svg("text", { x: 10, y: 120, "font-size": 9 }, `${number(wide)} m east, ${number(tall)} m up`));
}

function placeCard(place, chosen) {
  return html("figure", { class: place.rank === chosen ? "chosen" : "" },
    html("figcaption", {}, `${place.rank}. ${data.kinds[place.kind]}`),
    html("p", {}, `${place.description}.`),
    html("p", { class: "soft" }, [place.x, place.y, place.z].map((value) => value.toFixed(1)).join(", ")),
    data.sections[place.rank] && sectionDrawing(place));
}

function showTile(index, chosen, scroll) {
  const tile = report.tiles[index], places = report.places.filter((place) => place.tile === tile.name);
  const pictures = drawn[index] && Object.entries(LAYERS).filter(([layer]) => drawn[index].pictures[layer]).map(([layer, title]) => {
    const { element, groups, image, annotate } = plan([index], title);
    groups.append(image(index, layer));
    annotate(places, chosen);
    const figure = html("figure", {}, html("figcaption", {}, title), element, layerLegend(layer, tile.classes));
    element.addEventListener("click", () => figure.classList.toggle("large") && figure.scrollIntoView({ block: "nearest" }));
    return figure;
  });
  const step = (by, title) => html("button", { ...(report.tiles[index + by] ? {} : { disabled: "" }), click: () => showTile(index + by) }, title);
  const facts = tile.classes && [
    counted(tile.points, "point"), tile.crs ?? "no CRS",
    tile.ground_heights && `ground from ${tile.ground_heights.map((height) => number(height, 1)).join(" to ")} m`,
    tile.pulse_density && `${number(tile.pulse_density, 1)} pulses/m²`,
    tile.area && `${percent(share(tile.void_area, tile.area))} voids`,
    tile.scores && `${number(tile.scores.miou, 1)} mIoU`,
    `${tile.places ? counted(tile.places, "place") : "no places"} to inspect${tile.places > places.length ? `, of which ${number(places.length)} listed` : ""}`,
  ];
  tileView.replaceChildren();
  filled(tileView, {}, [
    html("h2", {}, html("span", { class: "soft" }, "Tile "), tile.name),
    report.tiles.length > 1 && html("div", { class: "controls" }, step(-1, "← Previous"), step(1, "Next →"),
      html("span", { class: "soft" }, `${number(index + 1)} of ${number(report.tiles.length)}`)),
    tile.failure && html("ul", { class: "notes failures" }, html("li", {}, tile.failure)),
    facts && html("p", { class: "soft" }, facts.filter(Boolean).join(" · ")),
    pictures && html("div", { class: "pictures" }, pictures),
    html("div", { class: "cards" }, places.map((place) => placeCard(place, chosen))),
  ]);
  document.querySelector("rect.chosen")?.classList.remove("chosen");
  const outline = document.querySelector(`rect[data-tile="${index}"]`);
  outline?.classList.add("chosen");
  outline?.parentNode.append(outline);
  if (scroll) tileView.scrollIntoView();
}

// The other sections

function summary() {
  const { summary: all, checkpoints, reference } = report;
  const figures = [
    ["Tiles", number(all.tiles), all.tiles < report.tiles.length && `of ${number(report.tiles.length)}`],
    ["Points", ...(all.points >= 1e6 ? [number(all.points / 1e6, 1), "million"] : [number(all.points)])],
    ["Area", ...area(all.area)],
    ["Pulses", number(all.pulse_density, 1), "per m²"],
    ["Ground points", number(all.ground_density, 1), "per m²"],
    ["Voids", percent(share(all.void_area, all.area))],
    ["Places to inspect", number(all.places)],
    all.low_confidence != null && ["Low confidence", percent(100 * all.low_confidence)],
    checkpoints?.open && ["RMSEz in the open", number(centimetres(checkpoints.open.rmse_z), 1), "cm"],
    checkpoints?.vegetated && ["Vegetated, 95th percentile", number(centimetres(checkpoints.vegetated.percentile_95), 1), "cm"],
    reference && ["Reference", number(reference.miou, 1), "mIoU"],
  ];
  const classes = Object.entries(all.classes);
  const notes = (texts, kind) => texts.length > 0 && html("ul", { class: `notes ${kind}` }, texts.map((text) => html("li", {}, text)));
  return [
    html("dl", { class: "figures" }, figures.filter(Boolean).map(([title, value, unit]) =>
      html("div", {}, html("dt", {}, title), html("dd", {}, value, " ", unit && html("small", {}, unit))))),
    html("div", { class: "bar" }, classes.map(([code, count]) =>
      html("span", { title: `${className(code)}: ${counted(count, "point")}`, style: `flex:${count};background:${data.colours[code]}` }))),
    legend([
      ...classes.map(([code, count]) => [`${className(code)} ${percent(share(count, all.points))}`, data.colours[code]]),
      ...(all.withheld ? [[`${counted(all.withheld, "point")} withheld`]] : []),
    ]),
    notes(report.failures, "failures"),
    notes(report.notices, ""),
  ];
}

function placesSection() {
  const { places } = report;
  if (!places.length) return section("places", "Places to inspect", html("p", {}, "None was found."));
  const kinds = [...grouped(places, (place) => place.kind)].map(([kind, found]) => [kind, `${data.kinds[kind]} (${found.length})`]);
  const coordinate = (axis) => [axis, (place) => place[axis], 1, (place) => place[axis].toFixed(1)];
  const list = table([
    ["Rank", (place) => place.rank, 0], ["Kind", (place) => data.kinds[place.kind]],
    ["Tile", (place) => place.tile, "name", (place) => tileLink(place.tile, place.rank)],
    ["What was found", (place) => place.description, "words"], ...["x", "y", "z"].map(coordinate),
  ], places);
  const cut = report.summary.places > places.length ? `These are the first ${places.length} of ${number(report.summary.places)}. ` : "";
  return section("places", "Places to inspect",
    html("p", { class: "soft" }, `${cut}The largest effects come first. review.geojson holds the same places, for a GIS.`),
    kinds.length > 1 && choices([[null, "All"], ...kinds], (kind) => list.keep((place) => !kind || place.kind === kind)), list);
}

function checkpointsSection() {
  const { open, vegetated, points } = report.checkpoints;
  const cm = (metres) => `${number(centimetres(metres), 1)} cm`;
  const groups = [["Open", open], ["Vegetated", vegetated]].filter(([, found]) => found);
  const unmeasured = points.filter((point) => point.error == null).length;
  const guessed = points.filter((point) => point.cover_from === "points").length;
  const remarks = [
    "An error is the height of the triangulated class 2 minus that of the check point. The check points' own survey error is not included.",
    guessed && `The table gave no cover for ${counted(guessed, "check point")}, so the points above each decided.`,
    unmeasured && `${counted(unmeasured, "check point")} could not be measured.`,
    groups.some(([, found]) => found.count < STANDARD_CHECKPOINTS) && `Edition 2 of the ASPRS standard asks for at least ${STANDARD_CHECKPOINTS} check points in each group.`,
  ];
  const statistic = (title, key) => [`${title} (cm)`, ([, found]) => centimetres(found[key]), 1];
  return section("checkpoints", "Check points",
    open && html("p", {}, html("b", {}, `Non-vegetated vertical accuracy (NVA): RMSEz = ${cm(open.rmse_z)}`),
      `, equating to ±${cm(open.accuracy_95)} at the 95% confidence level, from ${counted(open.count, "check point")}.`),
    vegetated && html("p", {}, html("b", {}, `Vegetated vertical accuracy (VVA): ±${cm(vegetated.percentile_95)} at the 95th percentile`),
      `, with RMSEz = ${cm(vegetated.rmse_z)}, from ${counted(vegetated.count, "check point")}.`),
    html("p", { class: "soft" }, remarks.filter(Boolean).join(" ")),
    groups.length > 0 && table([
      ["Cover", ([title]) => title], ["Points", ([, found]) => found.count, 0],
      statistic("RMSEz", "rmse_z"), statistic("95th percentile", "percentile_95"), statistic("Mean", "mean"), statistic("Median", "median"),
      statistic("Std. deviation", "standard_deviation"), statistic("Minimum", "minimum"), statistic("Maximum", "maximum"),
    ], groups),
    table([
      ["Name", (point) => point.name, "name"], ["Error (cm)", (point) => centimetres(point.error), 1],
      ["Cover", (point) => point.cover && point.cover + (point.cover_from === "points" ? " (from the points)" : "")],
      ["Tile", (point) => point.tile, "name", (point) => tileLink(point.tile)],
      ...["x", "y", "z"].map((axis) => [axis, (point) => point[axis], 3, (point) => point[axis].toFixed(3)]),
      ...(unmeasured ? [["Not measured", (point) => point.not_measured]] : []),
    ], [...points].sort((one, other) => Math.abs(other.error ?? 1e9) - Math.abs(one.error ?? 1e9))));
}

function referenceSection() {
  const scores = report.reference, rows = scores.classes.map((name, at) => ({ name, at }));
  const title = ["Reference class", ({ name }) => name.replaceAll("_", " "), "name"];
  return section("reference", "Against the reference",
    html("p", {}, html("b", {}, `mIoU ${number(scores.miou, 2)}, accuracy ${number(scores.accuracy, 2)}%`),
      `, on ${counted(scores.points, "point")} in ${number(scores.tiles)} of ${counted(report.tiles.length, "tile")}.`),
    html("p", { class: "soft" }, `The classes are ${scores.class_map}. Reference points with any other code are not scored.`),
    table([
      title, ...[["IoU", "iou"], ["Precision", "precision"], ["Recall", "recall"]].map(([head, key]) => [`${head} (%)`, ({ name }) => scores[key][name], 2]),
      ...rows.map((column) => [`As ${title[1](column)}`, ({ at }) => scores.confusion[at][column.at], 0]),
      ["As another", ({ at }) => scores.unlisted[at], 0],
    ], rows));
}

function tilesSection() {
  const list = table([
    ["Tile", (tile) => tile.name, "name", (tile) => tileLink(tile.name)],
    ["Points", (tile) => tile.points, 0], ["Pulses/m²", (tile) => tile.pulse_density, 1], ["Ground/m²", (tile) => tile.ground_density, 2],
    ["Ground (%)", (tile) => share(tile.classes?.[2] ?? 0, tile.points), 1], ["Voids (%)", (tile) => share(tile.void_area, tile.area), 1],
    ["Places", (tile) => tile.places, 0],
    ...(report.summary.low_confidence == null ? [] : [["Low confidence (%)", (tile) => tile.low_confidence && 100 * tile.low_confidence, 1]]),
    ...(report.reference ? [["mIoU", (tile) => tile.scores?.miou, 1]] : []),
  ], report.tiles);
  const input = (event) => list.keep((tile) => tile.name.toLowerCase().includes(event.target.value.toLowerCase()));
  return section("tiles", "All tiles",
    html("div", { class: "controls" }, html("input", { type: "search", placeholder: "Find a tile", "aria-label": "Find a tile", input }),
      html("span", { class: "soft" }, "Click a heading to sort.")), list);
}

const sections = [
  Object.keys(drawn).length > 1 && mapSection(), tileView, placesSection(),
  report.checkpoints && checkpointsSection(), report.reference && referenceSection(), report.tiles.length > 1 && tilesSection(),
].filter(Boolean);
document.title = `Delivery report: ${report.delivery}`;
filled(document.querySelector("main"), {}, [
  html("header", {},
    html("div", {}, html("h1", {}, document.title), html("p", { class: "soft" }, `${report.program} · ${report.made.slice(0, 16).replace("T", " ")} UTC`)),
    html("nav", {}, sections.map((part) => html("a", { href: `#${part.id}` }, part.firstChild?.textContent ?? "Tile")))),
  summary(), sections,
]);
showTile(tileIndex.get(report.places[0]?.tile) ?? Number(Object.keys(drawn)[0] ?? 0));
