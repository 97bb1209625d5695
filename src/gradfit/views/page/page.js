"use strict";
// Draws runs that gradfit recorded. Each coordinate arrives as a whole number from 0 to SIDE across its chart.
const SIDE = 2000, WIDTH = 400, HEIGHT = 330, LEFT = 66, TOP = 38, INNER_WIDTH = 320, INNER_HEIGHT = 246;
const FRAME_MILLISECONDS = 110;

const byId = (id) => document.getElementById(id);
const recorded = JSON.parse(byId("recorded").textContent);
const step = byId("step"), rate = byId("rate"), standardize = byId("standardize"), play = byId("play");
const across = (x) => (x / SIDE) * INNER_WIDTH;
const down = (y) => (1 - y / SIDE) * INNER_HEIGHT;

function add(parent, tag, attributes, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

const places = ([xs, ys]) => xs.map((x, i) => `${across(x).toFixed(1)} ${down(ys[i]).toFixed(1)}`);
const line = (points) => `M${places(points).join("L")}`;
const dots = (points) => places(points).map((place) => `M${place}h0`).join("");
const between = (points, first, last) => points.map((values) => values.slice(first, last + 1));

// Draws a chart's axes, and returns a function that adds a path to the area between them.
function axes(id, title, chart) {
  const svg = byId(id), bottom = TOP + INNER_HEIGHT;
  svg.replaceChildren();
  svg.setAttribute("viewBox", `0 0 ${WIDTH} ${HEIGHT}`);
  add(svg, "text", { x: LEFT, y: 16, class: "title" }, title);
  add(svg, "text", { x: LEFT + INNER_WIDTH, y: TOP - 6, class: "remark", "text-anchor": "end" }, chart.remark);
  for (const [x, label] of chart.x.ticks) {
    add(svg, "path", { d: `M${LEFT + across(x)} ${TOP}V${bottom}`, class: "grid" });
    add(svg, "text", { x: LEFT + across(x), y: bottom + 16, "text-anchor": "middle" }, label);
  }
  for (const [y, label] of chart.y.ticks) {
    add(svg, "path", { d: `M${LEFT} ${TOP + down(y)}h${INNER_WIDTH}`, class: "grid" });
    add(svg, "text", { x: LEFT - 5, y: TOP + down(y) + 4, "text-anchor": "end" }, label);
  }
  add(svg, "path", { d: `M${LEFT} ${TOP}V${bottom}h${INNER_WIDTH}`, class: "frame" });
  const name = { class: "name", "text-anchor": "middle" };
  add(svg, "text", { ...name, x: LEFT + INNER_WIDTH / 2, y: bottom + 36 }, chart.x.name);
  add(svg, "text", { ...name, transform: `translate(12 ${TOP + INNER_HEIGHT / 2}) rotate(-90)` }, chart.y.name);
  const area = add(svg, "svg", { x: LEFT, y: TOP, width: INNER_WIDTH, height: INNER_HEIGHT });
  return (kind, d = "") => add(area, "path", { class: kind, d });
}

// Draws a run's whole course faintly, and returns a function that marks it up to a frame.
function trail(draw, points) {
  draw("ahead", line(points));
  const taken = draw("taken"), now = draw("now");
  return (frame) => {
    taken.setAttribute("d", line(between(points, 0, frame)));
    now.setAttribute("d", dots(between(points, frame, frame)));
  };
}

function fitChart(chart, run) {
  const curve = chart.moves === "line", draw = axes("fit", curve ? "Fit" : "Predicted against actual", chart);
  draw(curve ? "rows" : "guide", (curve ? dots : line)(chart.fixed));
  const moving = draw(curve ? "taken" : "rows");
  return (frame) => moving.setAttribute("d", (curve ? line : dots)([chart.at, run.fit[frame]]));
}

function contourChart(chart, run) {
  const draw = axes("contours", "Path of descent", chart);
  for (const contour of chart.contours) draw("contour", line(contour));
  if (chart.optimum) draw("optimum", dots(chart.optimum.map((value) => [value])));
  return trail(draw, run.path);
}

const side = () => recorded.sides[Number(standardize.checked)];
const run = () => side().runs[rate.value];
let movers = [], timer = null, wanted = 0;

function showFrame() {
  const frame = Number(step.value), { steps, figures } = run();
  for (const move of movers) move(frame);
  byId("step-value").value = `${steps[frame].toLocaleString("en")} of ${steps.at(-1).toLocaleString("en")}`;
  byId("figures").textContent = side().names.map((name, i) => `${name} ${figures[frame][i]}`).join("  ·  ");
}

function showRun() {
  const { fit, contours, cost, limit, runs } = side();
  rate.max = runs.length - 1;
  const shown = run(), stable = runs.filter((each) => !each.unstable).length;
  const outcomes = { converged: "converges", stopped: "not there yet", diverged: "diverges" };
  byId("rate-value").value = `${shown.rate}: ${outcomes[shown.status]}`;
  byId("rate-value").classList.toggle("unstable", shown.unstable);
  byId("limit").textContent = `stable limit ${limit}`;
  byId("limit").style.width = `${(100 * (stable - 0.5)) / (runs.length - 1)}%`;
  step.max = shown.steps.length - 1;
  step.value = shown.steps.findLastIndex((number) => number <= wanted);
  movers = [fitChart(fit, shown), contourChart(contours, shown), trail(axes("cost", "Cost", cost), shown.cost)];
  showFrame();
}

function moveTo(frame) {
  step.value = frame;
  wanted = run().steps[step.value];
  showFrame();
}

function pause() {
  clearInterval(timer);
  timer = null;
  play.textContent = "Play";
}

play.addEventListener("click", () => {
  if (timer !== null) return pause();
  if (step.value === step.max) moveTo(0);
  play.textContent = "Pause";
  timer = setInterval(() => (step.value === step.max ? pause() : moveTo(Number(step.value) + 1)), FRAME_MILLISECONDS);
});
step.addEventListener("input", () => {
  pause();
  moveTo(step.value);
});
rate.addEventListener("input", showRun);
standardize.addEventListener("change", showRun);

standardize.checked = recorded.side === 1;
rate.max = side().runs.length - 1;
rate.value = recorded.run;
showRun();
