// The playground: it sends the points and the settings to gradfit, and draws the runs that come back.
const COLORS = { gd: RED, momentum: "#7b3294", nesterov: "#cc79a7", adagrad: "#e69f00", rmsprop: "#000000", adam: "#1f9fe0" };
const LIMIT_AT = 0.8; // of the rate's slider, which is cubic: fine near the limit, and still reaching tiny rates
const FIRST_SHARE = 0.2; // of the stable limit
const HANDLES_AT = [0.1, 0.9]; // of the chart's width
const REACH_PIXELS = { mouse: 14, touch: 22 };
const HOLD_MILLISECONDS = 300, PATIENT_MILLISECONDS = 1000, LONGEST_MILLISECONDS = 30000;
const TURNS = { ArrowLeft: 0.2, ArrowRight: -0.2 }; // of the surface, in radians
const MOST_UNDONE = 30;
const SETTINGS = ["steps", "cost-name", "own-rates", "residuals", "standardize"].map(byId);
const RACERS = [...document.getElementsByName("optimizer")];

let points, feature;
let chosen = 0; // the point in the boxes
let edits = []; // the feature, the points and the start after each edit, as JSON; the last is the present
let scene = null; // the last answer
let view = null; // the axes, which hold still while things move
let rate, share; // without a rate, gradfit takes this share of the stable limit
let typing = null; // the box whose edit is being taken
let rateBefore = null; // on the other side of the switch, until the rate is changed
let dragging = null; // what the pointer's place does, while it is down
let round = 0; // counts the changes after which an earlier answer is of no use
let asking = false, stale = false, surfaceTimer = null;

const start = () => [byId("intercept").valueAsNumber, byId("slope").valueAsNumber];
const widened = ([low, high], room) => [low - room * (high - low), high + room * (high - low)];
const within = (value, [low, high]) => low <= value && value <= high;

function question() {
  return {
    x: [...points.x], y: [...points.y], rate, share, start: start(), steps: byId("steps").valueAsNumber, cost: byId("cost-name").value,
    standardize: byId("standardize").checked, own_rates: byId("own-rates").checked,
    optimizers: RACERS.filter((box) => box.checked).map((box) => box.value),
  };
}

async function answerTo(asked) {
  const invalid = document.querySelector("input:invalid:not([id^=point])");
  if (invalid) return { error: `${invalid.labels[0].textContent.trim()}: ${invalid.validationMessage}` };
  if (byId("rate-value").valueAsNumber === 0) return { error: "The learning rate must be above zero." };
  if (!asked.optimizers.length) return { error: "Choose at least one optimizer." };
  const sign = setTimeout(() => (byId("waiting").textContent = "Waiting for gradfit…"), PATIENT_MILLISECONDS);
  try {
    const signal = AbortSignal.timeout(LONGEST_MILLISECONDS);
    const response = await fetch(`race${location.search}`, { method: "POST", body: JSON.stringify(asked), signal });
    return response.ok ? await response.json() : { error: await response.text() };
  } catch (error) {
    if (error.name === "TimeoutError") return { error: "gradfit does not answer. Look at its terminal, or change something to ask again." };
    return { error: "gradfit has stopped. Run gradfit play again, and open the address that it prints." };
  } finally {
    clearTimeout(sign);
    byId("waiting").textContent = "";
  }
}

// One question is under way at a time. Whatever changes meanwhile goes into the next.
async function ask() {
  if (!dragging) recordEdit();
  showChosen();
  stale = true;
  if (asking) return;
  asking = true;
  document.querySelector("main").ariaBusy = "true";
  while (stale) {
    stale = false;
    const askedIn = round, asked = question(), answer = await answerTo(asked);
    if (askedIn !== round) continue;
    byId("message").hidden = !answer.error;
    byId("message").textContent = answer.error ?? "";
    if (!answer.error) take(answer, asked);
    if (view) draw();
  }
  asking = false;
  document.querySelector("main").ariaBusy = "false";
}

// Axes hold still during a drag, and afterwards for as long as they hold these places and are not far too wide.
function following(held, wanted, places) {
  const span = ([low, high]) => high - low;
  const serves = (range, side) => places[side].every((value) => within(value, range)) && span(range) < 2.5 * span(wanted[side]);
  return held && (dragging || held.every(serves)) ? held : wanted;
}

function take(answer, asked) {
  const slider = byId("step"), atTheEnd = scene && slider.value === slider.max;
  scene = answer;
  for (const run of scene.runs) run.color = COLORS[run.optimizer];
  scene.steps = [...new Set(scene.runs.flatMap((run) => run.steps))].sort((a, b) => a - b);
  slider.max = scene.steps.length - 1;
  if (atTheEnd) slider.value = slider.max;
  const { contours, fit, runs: [lead], standardized } = scene;
  const ends = contours.optimum.map((value, side) => [value, lead.path[side][0]]);
  view = {
    standardized,
    fit: following(view?.fit, [widened(fit.x.range, 0.05), widened(fit.y.range, 0.1)], [asked.x, asked.y]),
    contours: following(view?.standardized === standardized && view.contours, [contours.x.range, contours.y.range], ends),
  };
  [contours.x.range, contours.y.range] = view.contours;
  contours.y.name = contours.y.name.replace(/^slope of [^,]*/, "slope");
  contours.remark = "choose the start here";
  if (!stale) showRate();
  showCommand(asked, lead);
}

function showRate() {
  const limit = number(roundedDown(scene.limit));
  rate = scene.rate;
  share = Math.min(Math.max(rate / scene.limit, 1e-9), 10);
  if (byId("rate-value").valueAsNumber !== rate) byId("rate-value").value = rate;
  byId("rate").value = LIMIT_AT * Math.cbrt(share);
  byId("rate").setAttribute("aria-valuetext", `${rate}, ${rate > scene.limit ? "above" : "within"} the stable limit ${limit}`);
  byId("rate-value").classList.toggle("unstable", rate > scene.limit);
  byId("limit").textContent = `stable limit of gd ${limit}`;
  for (const id of ["rate", "rate-value"]) byId(id).disabled = byId("own-rates").checked;
}

// A box that is being typed in keeps its text.
function showChosen() {
  const count = points.x.length;
  chosen = Math.max(0, Math.min(chosen, count - 1));
  byId("point").max = count;
  for (const [id, value] of [["point", chosen + 1], ["point-x", points.x[chosen]], ["point-y", points.y[chosen]]]) {
    if (byId(id) !== typing) byId(id).value = count ? value : "";
  }
  byId("add").ariaDisabled = count >= recorded.mostPoints;
  byId("remove").ariaDisabled = !count;
  byId("undo").ariaDisabled = edits.length < 2;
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
    dots([points.x[chosen]], [points.y[chosen]], { symbol: "circle-open", color: BLUE, size: 16 }),
    curve(across, across.map(height(start())), { color: GREY, width: 1, dash: "dash" }),
    ...scene.runs.map((run, place) => curve(across, across.map(height(lines[place])), { color: run.color, width: 2.5 })),
    dots(held.x, held.y, { symbol: "diamond", color: "white", size: 13, line: { color: GREY, width: 2 } }),
  );
  const [intercept, slope] = lines[0].map((value) => number(value, 4));
  const line = `${intercept} + ${slope}x`.replace("+ -", "− ");
  plot(byId("fit"), traces, {
    title: "Fit", remark: `${line}, cost ${number(now, 4)}`, x: { name: recorded.features[feature][0], range: across }, y: { name: recorded.target, range: up },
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
    reach: REACH_PIXELS[event.pointerType] ?? REACH_PIXELS.mouse,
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
  return least <= pointer.reach ? distances.indexOf(least) : null;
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

function addPoint([x, y]) {
  if (points.x.length >= recorded.mostPoints) return false;
  chosen = points.x.push(x) - 1;
  points.y.push(y);
  return true;
}

function removeChosen() {
  for (const column of [points.x, points.y]) column.splice(chosen, 1);
}

// Of a diamond and a point that are both within reach, the nearer is taken.
function holdInFit(pointer) {
  const { x, y } = handles(), found = nearest(pointer, { x: [...x, ...points.x], y: [...y, ...points.y] });
  if (found !== null && found < x.length) return holdLine(found);
  if (found !== null) chosen = found - x.length;
  else if (!pointer.inside || !addPoint(pointer.place)) return null;
  return (place) => ([points.x[chosen], points.y[chosen]] = place);
}

function holdInContours(pointer) {
  if (!pointer.inside) return null;
  const [[a, b], [c, d]] = scene.contours.toParameters;
  const move = ([x, y]) => setStart([a * x + c * y, b * x + d * y]);
  move(pointer.place);
  return move;
}

// `hold` is given the pointer as it takes hold, and returns what its moves are to do. A mouse takes hold as it goes
// down. A finger may only be scrolling, so it takes hold when it taps, or has rested for a moment.
function draggable(chart, hold) {
  let touch = null, timer = null;
  function takeHold(event) {
    touch = null;
    dragging = view && hold(pointerIn(chart, event));
    if (dragging) ask();
  }
  function letGo() {
    clearTimeout(timer);
    if (!dragging) return;
    dragging = null;
    ask();
  }
  chart.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    if (!event.isPrimary) return clearTimeout(timer); // a pinch
    chart.setPointerCapture(event.pointerId);
    if (event.pointerType === "mouse") return takeHold(event);
    touch = event;
    timer = setTimeout(() => takeHold(event), HOLD_MILLISECONDS);
  });
  chart.addEventListener("pointermove", (event) => {
    if (touch && Math.hypot(event.clientX - touch.clientX, event.clientY - touch.clientY) > SWIPE_PIXELS) {
      touch = null;
      clearTimeout(timer);
    }
    if (!dragging) return;
    dragging(pointerIn(chart, event).place);
    ask();
  });
  chart.addEventListener("lostpointercapture", letGo);
  chart.addEventListener("pointercancel", () => (touch = null));
  chart.addEventListener("click", () => {
    if (touch) takeHold(touch);
    letGo();
  });
  chart.addEventListener("touchmove", (event) => dragging && event.preventDefault(), { passive: false });
}

function removeAt(event) {
  if (dragging) return event.preventDefault(); // a finger that rests also asks for the menu
  const row = view && nearest(pointerIn(byId("fit"), event), points);
  if (row === null) return;
  event.preventDefault();
  chosen = row;
  removeChosen();
  ask();
}

function turnSurface(angle) {
  const eye = byId("surface").layout?.scene.camera.eye, [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  if (eye) Plotly.relayout(byId("surface"), { "scene.camera.eye": { x: cos * eye.x - sin * eye.y, y: sin * eye.x + cos * eye.y, z: eye.z } });
}

function recordEdit() {
  const edit = JSON.stringify({ feature, points, start: start() });
  if (edit !== edits.at(-1) && start().every(Number.isFinite)) edits = [...edits.slice(-MOST_UNDONE), edit];
}

// The rate that suits one column can be a millionfold off for another.
function restore(edit) {
  if (edit.feature !== feature) [view, rate, rateBefore, share] = [null, null, null, FIRST_SHARE];
  ({ feature, points } = edit);
  byId("feature").value = feature;
  [byId("intercept").value, byId("slope").value] = edit.start;
  byId("rate-value").value = rate ?? 1; // anything valid, until the answer brings the rate
  round += 1;
}

function undo() {
  if (edits.length < 2) return;
  edits.pop();
  restore(JSON.parse(edits.at(-1)));
}

function startOver() {
  const wanted = Number(byId("feature").value);
  feature = null;
  restore({ feature: wanted, points: { x: [...recorded.features[wanted][1]], y: [...recorded.y] }, start: [0, 0] });
  byId("step").value = 0;
  playing.pause();
}

// The tab keeps its work through a reload. The address names the run of gradfit play, and so the table.
function keepWork() {
  const settings = [...SETTINGS, ...RACERS].map(({ value, checked }) => ({ value, checked }));
  sessionStorage.clear();
  sessionStorage.setItem(location.search, JSON.stringify({ edits, rate, settings }));
}

function resumeWork(kept) {
  [...SETTINGS, ...RACERS].forEach((control, place) => Object.assign(control, kept.settings[place]));
  edits = kept.edits;
  restore(JSON.parse(edits.at(-1)));
  rate = kept.rate;
}

function keptWork() {
  try {
    return JSON.parse(sessionStorage.getItem(location.search));
  } catch {
    removeEventListener("pagehide", keepWork); // the browser is set to store nothing
    return null;
  }
}

function on(id, type, change) {
  byId(id).addEventListener(type, (event) => {
    typing = type === "input" ? event.target : null;
    change?.(event.target);
    ask();
    typing = null;
  });
}

function setRate(value) {
  if (value > 0) [rate, rateBefore] = [value, null];
}

const playing = player(() => view && draw());
draggable(byId("fit"), holdInFit);
draggable(byId("contours"), holdInContours);
for (const type of ["dblclick", "contextmenu"]) byId("fit").addEventListener(type, removeAt);
byId("contours").addEventListener("contextmenu", (event) => dragging && event.preventDefault());
byId("fit").addEventListener("pointermove", (event) => {
  const pointer = view && pointerIn(byId("fit"), event);
  byId("fit").classList.toggle("grab", Boolean(view) && (nearest(pointer, handles()) ?? nearest(pointer, points)) !== null);
});
// Plotly would take every swipe for a turn. So it sees only the mouse, and a swipe up or down scrolls.
for (const type of ["touchstart", "touchmove", "wheel"]) byId("surface").addEventListener(type, (event) => event.stopPropagation(), { capture: true, passive: true });
byId("surface").addEventListener("pointermove", ({ pointerType, movementX, movementY }) => {
  if (pointerType === "touch" && Math.abs(movementX) > Math.abs(movementY)) turnSurface(-movementX / 100);
});
byId("surface").addEventListener("keydown", ({ key }) => key in TURNS && turnSurface(TURNS[key]));
byId("download").addEventListener("click", ({ target }) => {
  const lines = ["x,y", ...points.x.map((x, row) => `${x},${points.y[row]}`), ""];
  target.href = `data:text/csv,${encodeURIComponent(lines.join("\n"))}`;
});
addEventListener("keydown", (event) => {
  if ((event.ctrlKey || event.metaKey) && event.key === "z" && event.target.type !== "number") byId("undo").click();
});
addEventListener("pagehide", keepWork);
byId("limit").style.width = `${(100 * (LIMIT_AT - byId("rate").min)) / (1 - byId("rate").min)}%`;
on("reset", "click", startOver);
on("feature", "input", startOver);
on("undo", "click", undo);
on("remove", "click", removeChosen);
on("add", "click", () => {
  if (!view || !addPoint(view.fit.map(([low, high]) => toThePixel((low + high) / 2, (high - low) / 100)))) return;
  showChosen();
  byId("point-x").focus();
  byId("point-x").select();
});
on("point", "input", (box) => box.validity.valid && box.value && (chosen = box.valueAsNumber - 1));
for (const side of ["x", "y"]) {
  on(`point-${side}`, "input", (box) => Number.isFinite(box.valueAsNumber) && points.x.length && (points[side][chosen] = box.valueAsNumber));
}
for (const id of ["point", "point-x", "point-y"]) byId(id).addEventListener("blur", showChosen);
on("rate", "input", (slider) => scene && setRate((byId("rate-value").value = roundedDown(scene.limit * (slider.value / LIMIT_AT) ** 3, 3))));
on("rate-value", "input", (box) => setRate(box.valueAsNumber));
// The stable limit may change a millionfold, so the rate keeps its share of it; and it returns with the switch.
on("standardize", "input", () => {
  [rate, rateBefore] = [rateBefore, rate];
  round += 1;
});
on("race", "click", () => {
  for (const box of RACERS) box.checked = true;
  byId("step").value = 0;
  scrollTo(0, 0); // on a phone, the button is far below the charts
  playing.pause();
  byId("play").click();
});
for (const id of ["intercept", "slope"]) on(id, "input", () => (byId("step").value = 0));
for (const id of ["steps", "cost-name", "own-rates", "residuals"]) on(id, "input");
for (const box of RACERS) {
  box.style.accentColor = COLORS[box.value];
  box.addEventListener("input", ask);
}
const kept = keptWork();
if (kept) resumeWork(kept);
else startOver();
ask();
