// The playground: it sends the points and the settings to gradfit, and draws the runs that come back.
const COLORS = { gd: RED, momentum: "#7b3294", nesterov: "#cc79a7", adagrad: "#e69f00", rmsprop: "#000000", adam: "#1f9fe0" };
const LIMIT_AT = 0.8; // of the rate's slider, which is cubic: fine near the limit, and still reaching tiny rates
const FIRST_SHARE = 0.2; // of the stable limit
const HANDLES_AT = [0.1, 0.9]; // of the chart's width
const REACH_PIXELS = 14;
const RACERS = [...document.getElementsByName("optimizer")];

let points, featureName;
let scene = null; // the last answer
let view = null; // the axes, which hold still while things move
let rate, share; // without a rate, gradfit takes this share of the stable limit
let dragging = null; // what the pointer's place does, while it is down
let asking = false, stale = false, surfaceTimer = null;

const start = () => [byId("intercept").valueAsNumber, byId("slope").valueAsNumber];
const widened = ([low, high], room) => [low - room * (high - low), high + room * (high - low)];
const within = (value, [low, high]) => low <= value && value <= high;

function question() {
  return {
    ...points, rate, share, start: start(), steps: byId("steps").valueAsNumber, cost: byId("cost-name").value,
    standardize: byId("standardize").checked, own_rates: byId("own-rates").checked,
    optimizers: RACERS.filter((box) => box.checked).map((box) => box.value),
  };
}

async function answerTo(asked) {
  const invalid = document.querySelector("input:invalid");
  if (invalid) return { error: `${invalid.labels[0].textContent.trim()}: ${invalid.validationMessage}` };
  if (byId("rate-value").valueAsNumber === 0) return { error: "The learning rate must be above zero." };
  if (!asked.optimizers.length) return { error: "Choose at least one optimizer." };
  try {
    const response = await fetch(`race${location.search}`, { method: "POST", body: JSON.stringify(asked) });
    return response.ok ? await response.json() : { error: await response.text() };
  } catch {
    return { error: "gradfit has stopped. Run gradfit play again, and open the address that it prints." };
  }
}

// One question is under way at a time. Whatever changes meanwhile goes into the next.
async function ask() {
  stale = true;
  if (asking) return;
  asking = true;
  document.querySelector("main").ariaBusy = "true";
  while (stale) {
    stale = false;
    const asked = question(), answer = await answerTo(asked);
    byId("message").hidden = !answer.error;
    byId("message").textContent = answer.error ?? "";
    if (!answer.error) take(answer, asked);
    if (view) draw();
  }
  asking = false;
  document.querySelector("main").ariaBusy = "false";
}

function take(answer, asked) {
  const slider = byId("step"), atTheEnd = scene && slider.value === slider.max;
  scene = answer;
  for (const run of scene.runs) run.color = COLORS[run.optimizer];
  scene.steps = [...new Set(scene.runs.flatMap((run) => run.steps))].sort((a, b) => a - b);
  slider.max = scene.steps.length - 1;
  if (atTheEnd) slider.value = slider.max;
  const { contours, fit, runs: [lead] } = scene;
  const inView = ([x, y]) => within(x, view.contours[0]) && within(y, view.contours[1]);
  const lost = () => !dragging && ![contours.optimum, lead.path.map((values) => values[0])].every(inView);
  view ??= { fit: [widened(fit.x.range, 0.05), widened(fit.y.range, 0.1)] };
  if (view.standardized !== scene.standardized || lost()) {
    view = { ...view, standardized: scene.standardized, contours: [contours.x.range, contours.y.range] };
  }
  [contours.x.range, contours.y.range] = view.contours;
  contours.y.name = contours.y.name.replace(/^slope of [^,]*/, "slope");
  contours.remark = "click to choose the start";
  if (!stale) showRate();
  showCommand(asked, lead);
}

function showRate() {
  rate = scene.rate;
  share = Math.min(Math.max(rate / scene.limit, 1e-9), 10);
  if (byId("rate-value").valueAsNumber !== rate) byId("rate-value").value = rate;
  byId("rate").value = LIMIT_AT * Math.cbrt(share);
  byId("rate").setAttribute("aria-valuetext", `${rate}, ${rate > scene.limit ? "above" : "within"} the stable limit ${number(scene.limit, 4)}`);
  byId("rate-value").classList.toggle("unstable", rate > scene.limit);
  byId("limit").textContent = `stable limit of gd ${number(scene.limit, 4)}`;
  for (const id of ["rate", "rate-value"]) byId(id).disabled = byId("own-rates").checked;
}

function showCommand(asked, run) {
  const parts = [
    "gradfit fit points.csv", (run.optimizer !== "gd" || asked.own_rates) && `--optimizer ${run.optimizer}`,
    !asked.own_rates && `--learning-rate ${run.rate}`, `--steps ${asked.steps}`, asked.start.some(Boolean) && `--start=${asked.start}`,
    asked.cost !== "half-mse" && `--cost ${asked.cost}`, asked.standardize ? "--standardize" : asked.own_rates && "--no-standardize",
  ].filter(Boolean);
  // A line may break between two options, and not after the dashes of one.
  const unbroken = (textContent) => Object.assign(document.createElement("span"), { textContent });
  byId("command").replaceChildren(...parts.flatMap((part) => [" ", unbroken(part)]).slice(1));
}

// The two places by which the starting line is held. They stay on the chart, wherever the line is.
function handles() {
  const [[left, right], [bottom, top]] = view.fit, [intercept, slope] = start(), edge = 0.03 * (top - bottom);
  const x = HANDLES_AT.map((part) => left + part * (right - left));
  return { x, y: x.map((at) => Math.min(Math.max(intercept + slope * at, bottom + edge), top - edge)) };
}

function drawPoints(step) {
  const [across, up] = view.fit, lines = scene.runs.map((run) => run.parameters[frameAt(run, step)]);
  const height = ([intercept, slope]) => (x) => intercept + slope * x;
  const traces = [];
  if (byId("residuals").checked) {
    const ends = points.x.flatMap((x, row) => [points.y[row], height(lines[0])(x), null]);
    traces.push(curve(points.x.flatMap((x) => [x, x, null]), ends, { color: scene.runs[0].color, width: 1 }, { opacity: 0.45 }));
  }
  const held = handles(), now = scene.runs[0].cost[frameAt(scene.runs[0], step)];
  traces.push(
    dots(points.x, points.y, rowMarker(points.x.length)),
    curve(across, across.map(height(start())), { color: GREY, width: 1, dash: "dash" }),
    ...scene.runs.map((run, place) => curve(across, across.map(height(lines[place])), { color: run.color, width: 2.5 })),
    dots(held.x, held.y, { symbol: "diamond", color: "white", size: 13, line: { color: GREY, width: 2 } }),
  );
  const [intercept, slope] = lines[0].map((value) => number(value, 4));
  const line = `${intercept} + ${slope}x`.replace("+ -", "− ");
  plot(byId("fit"), traces, {
    title: "Fit", remark: `${line}, cost ${number(now, 4)}`, x: { name: featureName, range: across }, y: { name: recorded.target, range: up },
    description: `${points.x.length} points, and the line ${line}.`,
  });
}

function tabulate(step) {
  const body = byId("runs");
  function add(name, color, figures, ...words) {
    const row = body.insertRow();
    for (const text of [name, ...figures.map((value) => number(value, 8)), ...words]) row.insertCell().textContent = text;
    row.style.setProperty("--color", color);
  }
  body.replaceChildren();
  for (const run of scene.runs) {
    const frame = frameAt(run, step);
    add(run.optimizer, run.color, [...run.parameters[frame], run.cost[frame]], number(run.rate, 4), outcome(scene, run));
  }
  add("optimum", GREEN, [...scene.best, scene.lowest], "", "");
}

function draw() {
  const step = scene.steps[byId("step").value], last = scene.steps.at(-1), position = `${count(step)} of ${count(last)}`;
  byId("step-value").value = position;
  byId("step").setAttribute("aria-valuetext", `step ${position}: cost ${number(scene.runs[0].cost[frameAt(scene.runs[0], step)])}`);
  tabulate(step);
  drawPoints(step);
  drawContours(byId("contours"), scene, scene.runs, step);
  drawCost(byId("cost"), scene, scene.runs, step, costAxis(scene, scene.runs), last);
  // The surface takes longest to draw, so it waits for a pause in a drag.
  clearTimeout(surfaceTimer);
  surfaceTimer = setTimeout(() => drawSurface(byId("surface"), scene, scene.runs, step), dragging || asking ? 150 : 0);
}

// Where the pointer is in a chart's own units, and how many pixels lie between it and a point.
function pointerIn(chart, event) {
  const area = chart.querySelector(".nsewdrag").getBoundingClientRect();
  const [left, right] = chart.layout.xaxis.range, [bottom, top] = chart.layout.yaxis.range;
  const perPixel = [(right - left) / area.width, (top - bottom) / area.height];
  const exact = [left + (event.clientX - area.left) * perPixel[0], top - (event.clientY - area.top) * perPixel[1]];
  const kept = [Math.min(Math.max(exact[0], left), right), Math.min(Math.max(exact[1], bottom), top)];
  return {
    inside: kept.every((value, side) => value === exact[side]),
    place: kept.map((value, side) => toThePixel(value, perPixel[side])),
    pixelsTo: (x, y) => Math.hypot((x - exact[0]) / perPixel[0], (y - exact[1]) / perPixel[1]),
  };
}

// Without the digits that a pixel cannot tell, so that the numbers can be copied by hand.
function toThePixel(value, pixel) {
  const unit = 10 ** Math.floor(Math.log10(pixel));
  return Number((Math.round(value / unit) * unit).toPrecision(15));
}

function nearest(pointer, { x, y }) {
  const distances = x.map((at, place) => pointer.pixelsTo(at, y[place])), least = Math.min(...distances);
  return least <= REACH_PIXELS ? distances.indexOf(least) : null;
}

function setStart(parameters) {
  [byId("intercept").value, byId("slope").value] = parameters.map((value) => Number(value.toPrecision(6)));
}

function holdLine(handle) {
  const { x, y } = handles();
  playing.pause();
  byId("step").value = 0;
  return ([, height]) => {
    y[handle] = height;
    const slope = (y[1] - y[0]) / (x[1] - x[0]);
    setStart([y[0] - slope * x[0], slope]);
  };
}

function holdInFit(pointer) {
  const handle = nearest(pointer, handles());
  if (handle !== null) return holdLine(handle);
  let row = nearest(pointer, points);
  if (row === null) {
    if (!pointer.inside || points.x.length >= recorded.mostPoints) return null;
    row = points.x.push(pointer.place[0]) - 1;
    points.y.push(pointer.place[1]);
  }
  return (place) => ([points.x[row], points.y[row]] = place);
}

function holdInContours(pointer) {
  if (!pointer.inside) return null;
  const [[a, b], [c, d]] = scene.contours.toParameters;
  const move = ([x, y]) => setStart([a * x + c * y, b * x + d * y]);
  move(pointer.place);
  return move;
}

// `hold` is given the pointer as it goes down, and returns what its moves are to do.
function draggable(chart, hold) {
  chart.addEventListener("pointerdown", (event) => {
    if (event.button || !view || !(dragging = hold(pointerIn(chart, event)))) return;
    chart.setPointerCapture(event.pointerId);
    ask();
  });
  chart.addEventListener("pointermove", (event) => {
    if (!dragging) return;
    dragging(pointerIn(chart, event).place);
    ask();
  });
  chart.addEventListener("lostpointercapture", () => {
    dragging = null;
    ask();
  });
}

function removePoint(event) {
  const row = view && nearest(pointerIn(byId("fit"), event), points);
  if (row === null) return;
  event.preventDefault();
  for (const column of [points.x, points.y]) column.splice(row, 1);
  ask();
}

function startOver() {
  const [name, x] = recorded.features[byId("feature").value];
  [featureName, points, view, rate, share] = [name, { x: [...x], y: [...recorded.y] }, null, null, FIRST_SHARE];
  byId("rate-value").value = 1; // anything valid, until the answer brings the rate
  byId("step").value = 0;
  playing.pause();
  setStart([0, 0]);
  ask();
}

function on(id, type, change) {
  byId(id).addEventListener(type, (event) => {
    change?.(event.target);
    ask();
  });
}

const playing = player(() => view && draw());
draggable(byId("fit"), holdInFit);
draggable(byId("contours"), holdInContours);
for (const type of ["dblclick", "contextmenu"]) byId("fit").addEventListener(type, removePoint);
byId("fit").addEventListener("pointermove", (event) => {
  const pointer = view && pointerIn(byId("fit"), event);
  byId("fit").classList.toggle("grab", Boolean(view) && (nearest(pointer, handles()) ?? nearest(pointer, points)) !== null);
});
byId("next").addEventListener("click", () => {
  playing.pause();
  playing.moveTo(Number(byId("step").value) + 1);
});
byId("download").addEventListener("click", ({ target }) => {
  const lines = ["x,y", ...points.x.map((x, row) => `${x},${points.y[row]}`), ""];
  target.href = `data:text/csv,${encodeURIComponent(lines.join("\n"))}`;
});
byId("reset").addEventListener("click", startOver);
byId("feature").addEventListener("input", startOver);
byId("limit").style.width = `${(100 * (LIMIT_AT - byId("rate").min)) / (1 - byId("rate").min)}%`;
on("rate", "input", (slider) => (byId("rate-value").value = rate = Number((scene.limit * (slider.value / LIMIT_AT) ** 3).toPrecision(3))));
on("rate-value", "input", (box) => (rate = box.valueAsNumber > 0 ? box.valueAsNumber : rate));
// The stable limit may change a millionfold, so the rate keeps its share of it.
on("standardize", "input", () => (rate = null));
on("race", "click", () => {
  for (const box of RACERS) box.checked = true;
  byId("step").value = 0;
  playing.pause();
  byId("play").click();
});
for (const id of ["intercept", "slope"]) on(id, "input", () => (byId("step").value = 0));
for (const id of ["steps", "cost-name", "own-rates", "residuals"]) on(id, "input");
for (const box of RACERS) {
  box.style.accentColor = COLORS[box.value];
  box.addEventListener("input", ask);
}
startOver();
