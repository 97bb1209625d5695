// Hands the runs that gradfit recorded to Plotly. A scene is what views/page/scene.py writes.
const BLUE = "#0072b2", RED = "#d55e00", GREEN = "#009e73", AMBER = "#e69f00", GREY = "#5b6472", CONTOUR = "#93b8d3";
const FONT = { family: "system-ui, sans-serif", color: "#374151" };
const CONFIG = { displayModeBar: false, showTips: false, responsive: true, scrollZoom: false };
const RINGS_OF_THE_SURFACE = 8;
const FRAME_MILLISECONDS = 90;
const SWIPE_PIXELS = 8; // a finger that has moved this far is not being held

const byId = (id) => document.getElementById(id);
const recorded = JSON.parse(byId("recorded").textContent);
const count = (value) => value.toLocaleString("en");
// Plotly reads some HTML in its labels, and a column's name has to stay text.
const literal = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function number(value, digits = 6) {
  const size = Math.abs(value), rounded = Number(value.toPrecision(digits));
  if (size >= 10 ** digits && size < 1e13) return value.toFixed(0);
  return size >= 1e13 || (size > 0 && size < 1e-4) ? rounded.toExponential() : String(rounded);
}

// Always below the value, so that a stable limit that is typed in as it is shown is a stable rate.
function roundedDown(value, digits = 4) {
  const below = value * (1 - 1e-9), unit = 10 ** (Math.floor(Math.log10(below)) - digits + 1);
  return Number((Math.floor(below / unit) * unit).toPrecision(digits));
}

// The last recorded frame of a run at or before a step.
const frameAt = (run, step) => run.steps.findLastIndex((each) => each <= step);

function outcome(scene, run) {
  if (run.status === "diverged") return "diverges";
  if (run.status === "no-optimum") return "has no optimum";
  if (run.status === "converged") return run.convergedAt === null ? "converged" : `converged at ${scene.stepWord} ${count(run.convergedAt)}`;
  return run.own && run.status === "stopped" ? `took the ${scene.stepWord}s asked for` : "not there yet";
}

const curve = (x, y, line, more) => ({ x, y, mode: "lines", line: { simplify: false, ...line }, hoverinfo: "skip", ...more });
const dots = (x, y, marker, more) => ({ x, y, mode: "markers", marker, hoverinfo: "skip", ...more });

function axis({ name, range, ...more }) {
  return {
    title: { text: literal(name), standoff: 6 }, range: [...range], fixedrange: true, automargin: true, zeroline: false,
    exponentformat: "power", minexponent: 5, separatethousands: true, autotickangles: [0, 30], gridcolor: "#eceef1", linecolor: "#9ca3af", ...more,
  };
}

// A divergent run can go farther from the axes than a browser can draw.
function drawable(values, { type, range: [low, high] }) {
  const far = 1e6 * (high - low);
  return type === "log" ? values : values.map((value) => value && Math.min(Math.max(value, low - far), high + far));
}

const fontSize = (element) => (element.clientHeight < 260 || element.clientWidth < 400 ? 10 : element.clientHeight < 400 ? 12 : 14);

// A chart's title and remark, and the margin that they need. They stand above the chart, so that they cover nothing:
// side by side or, without room for that, in two lines. `key` is a list of [sign, colour, name] to follow the remark.
function heading(element, title, remark, key = []) {
  const size = fontSize(element), small = Math.max(size - 1, 9);
  const entries = key.map(([sign, color, name]) => `<span style="color:${color}">${sign}</span>${literal(name)}`);
  const text = [literal(remark), ...entries].filter(Boolean).join("  ");
  const length = text.replace(/<[^>]*>/g, "").length;
  const crowded = 0.7 * (size + 2) * title.length + 0.6 * small * length > element.clientWidth - 7 * size - 14;
  const corner = { xref: "paper", yref: "paper", y: 1, yanchor: "bottom", showarrow: false, borderpad: 0 };
  const lift = crowded ? 1.7 * small : 0;
  return {
    top: 2.2 * size + lift,
    annotations: [
      { ...corner, x: 0, xanchor: "left", yshift: lift, text: `<b>${title}</b>`, font: { size: size + 2, color: "#111827" } },
      { ...corner, x: 1, xanchor: "right", text: text || " ", font: { size: small, color: GREY } },
    ],
  };
}

const keyTo = (runs) => (runs.length > 1 ? runs.map((run) => ["●", run.color, run.optimizer]) : []);

// Draws a chart, and describes it for a screen reader.
function plot(element, traces, { title, remark = "", key, x, y, annotations = [], description }) {
  const size = fontSize(element), above = heading(element, title, remark, key);
  element.setAttribute("aria-label", `${title}: ${y.name} against ${x.name}. ${description}`);
  const placed = traces.map((trace) => ({ ...trace, x: drawable(trace.x, x), y: drawable(trace.y, y) }));
  return Plotly.react(element, placed, {
    font: { ...FONT, size }, margin: { l: 5 * size, r: 14, t: above.top, b: 3 * size }, showlegend: false, dragmode: false, hovermode: "closest",
    xaxis: axis(x), yaxis: axis(y), annotations: [...above.annotations, ...annotations],
  }, CONFIG);
}

// Runs of one family can keep to one line, as gd and momentum do on a standardized column. So a run is drawn wider for
// each of its family that will be drawn over it.
function runsAbove(runs, place) {
  const adaptive = (run) => ["adagrad", "rmsprop", "adam"].includes(run.optimizer);
  return runs.slice(place + 1).filter((run) => adaptive(run) === adaptive(runs[place])).length;
}

// Each run's whole course faintly, its course up to a step in full, and over them all a dot for where it is.
function trails(runs, step, coordinates, marked) {
  const layers = runs.map((run, place) => {
    const [x, y] = coordinates(run), frame = frameAt(run, step), color = run.color ?? RED;
    const above = runsAbove(runs, place), width = 2 + (marked ? (runs.length > 2 ? 2 : 3.5) * above : 0);
    const each = marked && runs.length === 1 ? { mode: "lines+markers", marker: { color, size: 4, maxdisplayed: frame > 150 ? 150 : 0 } } : {};
    return [
      curve(x, y, { color, width: 0.75 * width }, { opacity: 0.35 }),
      curve(x.slice(0, frame + 1), y.slice(0, frame + 1), { color, width }, { ...each, name: run.optimizer }),
      dots([x[frame]], [y[frame]], { color, size: (runs.length > 2 ? 7 : 10) + 4 * above, line: { color: "white", width: 1 } }),
    ];
  });
  return [0, 1, 2].flatMap((layer) => layers.map((traces) => traces[layer]));
}

const rowMarker = (rows) => ({ color: BLUE, opacity: 0.75, size: rows > 400 ? 4 : rows > 60 ? 6 : 9 });

function drawBoundary(element, scene, run, step) {
  const { x, y, rows, classes, names, remark } = scene.fit, marker = rowMarker(classes.length);
  const [no, yes] = [0, 1].map((value) => rows.map((places) => places.filter((_, row) => classes[row] === value)));
  const pieces = run.heights[frameAt(run, step)].map((piece) => curve(...piece, { color: RED, width: 2.5 }));
  return plot(element, [dots(...yes, marker), dots(...no, { ...marker, color: AMBER, symbol: "x" }), ...pieces], {
    title: "Decision boundary", remark, key: [["●", BLUE, names[1]], ["✖", AMBER, names[0]]], x, y,
    description: `At ${scene.stepWord} ${step}. The line is where the probability is 0.5.`,
  });
}

function drawFit(element, scene, run, step) {
  if (scene.fit.kind === "boundary") return drawBoundary(element, scene, run, step);
  const { x, y, at, rows, guide, remark } = scene.fit, heights = run.heights[frameAt(run, step)], curved = scene.fit.kind === "curve";
  const traces = curved
    ? [dots(...rows, rowMarker(rows[0].length), { hoverinfo: "x+y" }), curve(at, heights, { color: RED, width: 2.5 })]
    : [curve(...guide, { color: GREY, width: 1, dash: "dash" }), dots(at, heights, rowMarker(at.length))];
  const description = curved
    ? `At ${scene.stepWord} ${step}, the fit runs from ${number(heights[0], 4)} to ${number(heights.at(-1), 4)}.`
    : `At ${scene.stepWord} ${step}, the predictions run from ${number(Math.min(...heights), 4)} to ${number(Math.max(...heights), 4)}.`;
  return plot(element, traces, { title: curved ? "Fit" : "Predicted against actual", remark, x, y, description });
}

function drawContours(element, scene, runs, step) {
  const { x, y, rings, costs, optimum, remark, round } = scene.contours;
  const shade = { fill: "toself", fillcolor: "rgba(0, 114, 178, 0.022)" };
  const traces = rings.map((ring) => (costs.length ? curve(...ring, { color: CONTOUR, width: 1 }, shade) : curve(...ring, { color: BLUE })));
  if (optimum) traces.push(dots([optimum[0]], [optimum[1]], { color: GREEN, size: 20, symbol: "star" }));
  const [across, up] = runs[0].path, frame = frameAt(runs[0], step);
  traces.push(dots([across[0]], [up[0]], { color: "white", size: 15, line: { color: GREY, width: 2 } }));
  const place = (point) => `(${point.map((value) => number(value, 4)).join(", ")})`;
  return plot(element, [...traces, ...trails(runs, step, (run) => run.path, true)], {
    title: "Path of descent", remark: runs.length > 1 ? "" : remark, key: keyTo(runs), x, y: round ? { ...y, scaleanchor: "x" } : y,
    description: `The path is at ${place([across[frame], up[frame]])}.${optimum ? ` The optimum is at ${place(optimum)}.` : ""}`,
  });
}

// An axis for the costs of these runs: logarithmic if they span more than a power of ten.
function costAxis(scene, runs) {
  const costs = runs.flatMap((run) => (run.status === "diverged" ? run.cost.slice(0, 1) : run.cost));
  const high = costs.reduce((a, b) => Math.max(a, b)) || 1;
  const low = Math.max(costs.reduce((a, b) => Math.min(a, b), scene.lowest ?? Infinity), 1e-12 * high);
  const fall = high - low || high;
  if (high < 10 * low) return { name: scene.costName, type: "linear", range: [low - 0.15 * fall, high + 0.4 * fall] };
  const bottom = Math.log10(low), top = Math.log10(high), span = top - bottom;
  const headroom = Math.max(0.1 * span, runs.some((run) => run.status === "diverged") ? 0.8 : 0);
  return {
    name: scene.costName, type: "log", range: [bottom - 0.13 * span, top + headroom], minorloglabels: "complete",
    dtick: span < 1.8 ? "D2" : Math.ceil(span / 5), exponentformat: bottom > -3 && top < 5 ? "none" : "power",
  };
}

// `rival` is a run to draw in grey, for comparison.
function drawCost(element, scene, runs, step, y, lastStep, rival) {
  const x = { name: scene.stepWord, range: [-0.02 * lastStep, 1.02 * lastStep || 1], tickformat: ",d", ...(lastStep < 8 && { dtick: 1 }) };
  const floor = y.type === "log" ? 10 ** y.range[0] : 0, traces = [], annotations = [];
  const coordinates = (run) => [run.steps, run.cost.map((cost) => Math.max(cost, floor))];
  const height = (cost) => (y.type === "log" ? Math.log10(Math.max(cost, floor)) : cost);
  const label = { showarrow: false, xref: "paper", x: 1, xanchor: "right" };
  if (scene.lowest !== null && scene.lowest > floor) {
    traces.push(curve(x.range, [scene.lowest, scene.lowest], { color: GREEN, width: 1.5, dash: "dash" }));
    annotations.push({ ...label, y: height(scene.lowest), yanchor: "top", yshift: -2, text: `lowest cost ${number(scene.lowest)}`, font: { color: "#00785a" } });
  }
  if (rival) traces.push(curve(...coordinates(rival), { color: GREY, width: 1.5, dash: "dot" }));
  const key = rival ? [["┄ ", GREY, rival.label]] : keyTo(runs);
  const room = element.clientHeight < 260 ? 0.16 * (y.range[1] - y.range[0]) : 0; // for the lowest cost's label
  const [lead] = runs, now = lead.cost[frameAt(lead, step)];
  return plot(element, [...traces, ...trails(runs, step, coordinates, false)], {
    title: "Cost", remark: runs.length > 1 ? "" : outcome(scene, lead), key, x, y: { ...y, range: [y.range[0] - room, y.range[1]] }, annotations,
    description: `It starts at ${number(lead.cost[0])}, and is ${number(now)} at ${scene.stepWord} ${step}: ${outcome(scene, lead)}.`,
  });
}

function drawSurface(element, scene, runs, step) {
  const { x, y, optimum } = scene.contours, rings = scene.contours.rings.slice(0, RINGS_OF_THE_SURFACE);
  const grid = (side) => [rings[0][side].map(() => optimum[side]), ...rings.map((ring) => ring[side])];
  const heights = [scene.lowest, ...scene.contours.costs.slice(0, rings.length)];
  const levels = heights.map((height) => rings[0][0].map(() => height)), broken = (lines) => lines.flatMap((line) => [...line, null]);
  const solid = { type: "scatter3d", hoverinfo: "skip" }, top = heights.at(-1);
  const traces = [
    {
      type: "surface", x: grid(0), y: grid(1), z: levels, hoverinfo: "skip",
      colorscale: [[0, "#2b83ba"], [1, "#a9d0ec"]], opacity: 0.35, showscale: false, lighting: { ambient: 0.9, diffuse: 0.4 },
      contours: { x: { highlight: false }, y: { highlight: false }, z: { highlight: false } },
    },
    { ...solid, mode: "lines", x: broken(grid(0)), y: broken(grid(1)), z: broken(levels), line: { color: "#6f9fc3", width: 1.5 } },
    { ...solid, mode: "markers", x: [optimum[0]], y: [optimum[1]], z: [scene.lowest], marker: { color: GREEN, size: 6, symbol: "diamond" } },
    ...runs.flatMap((run, place) => {
      const frame = frameAt(run, step), color = run.color ?? RED, above = runsAbove(runs, place);
      // The wider of two paths on one line sinks a little, or each would hide pieces of the other.
      const [x, y] = run.path, z = run.cost.map((cost) => cost - 0.012 * above * (top - scene.lowest));
      const upTo = (values) => values.slice(0, frame + 1);
      return [
        { ...solid, mode: "lines", name: run.optimizer, x: upTo(x), y: upTo(y), z: upTo(z), line: { color, width: 4 + (runs.length > 2 ? 3 : 8) * above } },
        { ...solid, mode: "markers", x: [x[frame]], y: [y[frame]], z: [z[frame]], marker: { color, size: 4 + 1.5 * above } },
      ];
    }),
  ];
  const ends = (values) => [Math.min(...values), Math.max(...values)];
  const side = (name, range) => ({ title: { text: literal(name.replace(", standardized", "")) }, range, nticks: 5, showspikes: false, zeroline: false, tickfont: { size: 10 } });
  element.setAttribute("aria-label", `The cost as a bowl over ${x.name} and ${y.name}, with the path of descent on it.`);
  const above = heading(element, "Cost surface", runs.length > 1 ? "" : "height is cost; drag to turn", keyTo(runs));
  above.annotations[0].xshift = 5 * fontSize(element);
  return Plotly.react(element, traces, {
    font: FONT, margin: { l: 0, r: 14, t: above.top, b: 0 }, showlegend: false, uirevision: "keep the camera", annotations: above.annotations,
    scene: {
      xaxis: side(x.name, ends(rings.at(-1)[0])), yaxis: side(y.name, ends(rings.at(-1)[1])),
      zaxis: side("", [scene.lowest - 0.03 * (top - scene.lowest), top]),
      aspectmode: "manual", aspectratio: { x: 1.1, y: 1.1, z: 0.75 }, dragmode: "turntable",
      camera: element.layout?.scene.camera ?? { eye: { x: 1.25, y: 1.55, z: 0.7 }, center: { x: 0, y: 0, z: -0.22 } },
    },
  }, CONFIG);
}

// A slider jumps to a finger that has only come to scroll. So nothing hears of it until the finger lifts or moves
// sideways, and if the page scrolls instead, the slider goes back.
for (const slider of document.querySelectorAll("input[type=range]")) {
  let touch = null;
  function accept() {
    touch = null;
    slider.dispatchEvent(new Event("input"));
  }
  slider.addEventListener("pointerdown", ({ pointerType, clientX }) => (touch = pointerType === "mouse" ? null : { clientX, value: slider.value }));
  slider.addEventListener("input", (event) => touch && event.stopImmediatePropagation());
  slider.addEventListener("pointermove", ({ clientX }) => touch && Math.abs(clientX - touch.clientX) > 2 * SWIPE_PIXELS && accept());
  slider.addEventListener("pointerup", () => touch && accept());
  slider.addEventListener("pointercancel", () => {
    if (touch) slider.value = touch.value;
    touch = null;
  });
}

// Makes the buttons of stepper.html move the slider #step, which calls `show` wherever it goes.
function player(show) {
  const slider = byId("step"), button = byId("play");
  let timer = null;
  function pause() {
    clearTimeout(timer);
    timer = null;
    button.textContent = "Play";
  }
  function moveTo(frame) {
    slider.value = frame;
    show();
  }
  function advance() {
    if (slider.value === slider.max) return pause();
    timer = setTimeout(advance, FRAME_MILLISECONDS);
    const frame = Number(slider.value);
    moveTo(frame + Math.max(1, Math.floor(frame / 60))); // the late steps of a long run are small, and go faster
  }
  button.addEventListener("click", () => {
    if (timer !== null) return pause();
    if (slider.value === slider.max) moveTo(0);
    button.textContent = "Pause";
    timer = setTimeout(advance, FRAME_MILLISECONDS);
  });
  for (const [id, by] of [["back", -1], ["next", 1]]) {
    byId(id).addEventListener("click", () => {
      pause();
      moveTo(Number(slider.value) + by);
    });
  }
  slider.addEventListener("input", () => {
    pause();
    show();
  });
  return { pause };
}
