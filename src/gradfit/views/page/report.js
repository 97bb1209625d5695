// The report: its sortable tables, and the sliders over its recorded runs.

// Figures go by their size, whatever their sign. Those of which the largest matter most begin with the largest.
function sortBy(cell) {
  const body = cell.closest("table").tBodies[0], column = cell.cellIndex, name = cell.textContent;
  const text = (row) => row.cells[column].textContent;
  const size = (row) => Math.abs(Number(text(row).replace(/[<,]/g, "")));
  const before = cell.getAttribute("aria-sort"), rising = before ? before === "descending" : !column || name === "p";
  const sign = rising ? 1 : -1, named = name === "Term";
  const byName = (a, b) => sign * text(a).localeCompare(text(b), "en", { numeric: true });
  const bySize = (a, b) => isNaN(size(a)) - isNaN(size(b)) || sign * (size(a) - size(b));
  body.append(...[...body.rows].sort(named ? byName : bySize));
  for (const other of cell.parentElement.cells) other.removeAttribute("aria-sort");
  cell.setAttribute("aria-sort", rising ? "ascending" : "descending");
  const order = cell.closest(".scroller").nextElementSibling.querySelector(".order");
  order.textContent = named ? "By name." : `By the size of ${name}, ${rising ? "smallest" : "largest"} first.`;
}

// What is folded away on the screen is still printed.
addEventListener("beforeprint", () => {
  const folded = document.querySelectorAll("details:not([open])");
  for (const details of folded) details.open = true;
  addEventListener("afterprint", () => folded.forEach((details) => (details.open = false)), { once: true });
});

for (const cell of document.querySelectorAll(".sortable thead th")) cell.addEventListener("click", () => sortBy(cell));
for (const scroller of document.querySelectorAll(".scroller")) {
  const hint = scroller.previousElementSibling;
  new ResizeObserver(() => requestAnimationFrame(() => (hint.hidden = scroller.scrollWidth <= scroller.clientWidth))).observe(scroller);
}

function watch({ sides, own: ownScene, opening }) {
  const slider = byId("step"), rate = byId("rate"), standardize = byId("standardize"), own = byId("own");
  const side = () => sides[Number(standardize.checked)];
  const current = () => (own.checked ? [ownScene, ownScene.runs[0]] : [side(), side().runs[rate.value]]);
  // One scale serves every rate and both sides of the switch, so that a faster run also looks faster.
  // A run that swings above its start would flatten all the others, so it counts only while it is shown.
  const calm = sides.flatMap((scene) => scene.runs).filter((run) => run.status === "diverged" || run.cost.every((cost) => cost <= run.cost[0]));
  let wanted = 0;

  function showStep() {
    const [scene, run] = current(), frame = Number(slider.value), step = run.steps[frame];
    const position = `${count(step)} of ${count(run.steps.at(-1))}`;
    const parameters = scene.names.map((name, place) => `${name} ${number(run.parameters[frame][place])}`);
    const figures = [`cost ${number(run.cost[frame])}`, ...parameters];
    byId("step-value").value = position;
    byId("figures").textContent = figures.join("  ·  ");
    slider.setAttribute("aria-valuetext", `${scene.stepWord} ${position}: ${figures.join(", ")}`);
    drawFit(byId("fit"), scene, run, step);
    drawContours(byId("contours"), scene, [run], step);
    if (own.checked) return drawCost(byId("cost"), scene, [run], step, costAxis(scene, [run]), run.steps.at(-1));
    const other = sides[Number(!standardize.checked)], rival = other.runs[rate.value];
    const label = `${other.standardized ? "standardized" : "not standardized"}, rate ${number(rival.rate, 4)}`;
    const last = Math.max(...scene.runs.filter((each) => !each.own).map((each) => each.steps.at(-1)), run.steps.at(-1), rival.steps.at(-1));
    drawCost(byId("cost"), scene, [run], step, costAxis(scene, [...calm, run]), last, { ...rival, label });
  }

  function showRun() {
    const [scene, run] = current();
    const name = run.rate === null ? "automatic" : number(run.rate, 4) + (run.optimizer === "gd" ? "" : ` (${run.optimizer})`);
    byId("step-word").textContent = scene.stepWord === "step" ? "Step" : "Epoch";
    byId("rate-value").value = `${name}: ${outcome(scene, run)}`;
    byId("rate-value").classList.toggle("unstable", run.status === "diverged");
    byId("units").textContent = `The readout gives the ${scene.costName}, and the intercept and slopes in the table's own units`
      + `${scene.standardized ? ", although the descent runs on standardized columns" : ""}.`;
    rate.setAttribute("aria-valuetext", byId("rate-value").value);
    if (sides.length) {
      const { runs } = side(), limit = runs[0].limit ?? Infinity, stable = runs.filter((each) => each.rate <= limit).length;
      byId("limit").textContent = limit < Infinity ? `stable limit ${number(roundedDown(limit))}` : "";
      byId("limit").style.width = `${Math.min(100, (100 * (stable - 0.5)) / (runs.length - 1))}%`;
      rate.classList.toggle("idle", own.checked);
    }
    slider.max = run.steps.length - 1;
    slider.value = frameAt(run, wanted);
    showStep();
  }

  player(() => {
    wanted = slider.value === slider.max ? Infinity : current()[1].steps[slider.value];
    showStep();
  });
  for (const control of [rate, standardize]) {
    control.addEventListener("input", () => {
      own.checked = false;
      showRun();
    });
  }
  own.addEventListener("input", showRun);
  own.checked = opening === null;
  if (sides.length) {
    const rungs = sides[0].runs.length, [openingSide, openingRun] = opening ?? [Number(ownScene.standardized), rungs >> 1];
    standardize.checked = openingSide === 1;
    rate.max = rungs - 1;
    rate.value = openingRun;
  }
  showRun();
}

if (recorded) watch(recorded);
