// A step is one roll: the position before it, its die, and the move as an arrow. The end comes after the last.

const { steps, end } = data;
const board = new Board(byId("board"));
const graph = new Graph(byId("graph"), byId("sides"), go);
const chanceCells = [];
let shown = 0;
let addressTimer;

function drawTotals() {
  for (const { player, luck, lost } of data.totals) {
    const row = html(byId("totals"), "tr");
    playerCell(row, player);
    [chanceCells[player]] = ["", luck, lost].map((text) => html(row, "td", text));
  }
}

function drawCostliest() {
  for (const { player, costliest, remark } of data.totals) {
    const heading = html(byId("costliest"), "h3");
    badge(heading, player);
    heading.append(data.players[player].name);
    html(heading, "span", ` ${remark}`, { class: "note" });
    for (const { step, words } of costliest) {
      html(byId("costliest"), "button", words, { "data-step": step }).onclick = () => {
        go(step);
        byId("board").scrollIntoView({ block: "nearest" });
      };
    }
  }
}

function drawColumns() {
  byId("options").classList.toggle("stacked", data.columns.length > 1);
  for (const { player, heading } of data.columns) {
    const cell = html(byId("columns"), "th", `${heading} `, { scope: "col" });
    html(cell, "span", player, { class: "note" });
  }
}

function showOptions(step) {
  byId("options").hidden = !step?.moves.length;
  byId("legal").replaceChildren();
  for (const move of step?.moves ?? []) {
    const row = html(byId("legal"), "tr", "", { tabindex: 0 });
    const cell = html(row, "th", "", { scope: "row" });
    describeMove(cell, move);
    for (const kind of ["played", "better"].filter((kind) => step[kind] === move.action)) {
      cell.append(" ");
      html(cell, "span", kind, { class: `tag ${kind}` });
    }
    move.figures.forEach((figure, column) => html(html(row, "td"), move.isTop[column] ? "strong" : "span", figure));
    board.previewOn(row, move);
  }
}

function showComment(step) {
  const comment = byId("comment");
  comment.replaceChildren();
  html(comment, "div", (step ?? end).words, { class: "words" });
  if (!step) return;
  html(comment, "div", step.luck, { class: "note" });
  html(comment, "div", step.verdict, { class: step.better === null ? "" : "mistake" });
  if (step.better !== null) html(comment, "div", "Dark arrow: played. Green dashes: better.", { class: "note" });
}

function showBoard(step) {
  board.show(step ?? end);
  board.numberHoles(step?.owner ?? data.you ?? 0);
  for (const kind of ["played", "better"]) {
    const move = step?.moves.find(({ action }) => action === step[kind]);
    if (move) board.arrow(move, kind);
  }
}

function go(index) {
  shown = Math.max(0, Math.min(steps.length, index));
  const step = steps[shown];
  const chances = (step ?? steps.at(-1))?.chances;
  showBoard(step);
  showComment(step);
  showOptions(step);
  graph.showStep(shown);
  byId("counter").textContent = step ? `Roll ${shown + 1} of ${steps.length}` : "The end";
  byId("slider").value = shown + 1;
  byId("slider").setAttribute("aria-valuetext", byId("counter").textContent);
  chanceCells.forEach((cell, player) => {
    cell.textContent = chances ? `${(100 * chances[data.players[player].side]).toFixed(1)}%` : "";
  });
  for (const button of byId("costliest").querySelectorAll("button")) {
    button.setAttribute("aria-current", Number(button.dataset.step) === shown);
  }
  // Browsers limit how often the address may change, and a held key would pass that.
  clearTimeout(addressTimer);
  addressTimer = setTimeout(() => history.replaceState(null, "", `#${shown + 1}`), 200);
}

// The steps at which the chosen player, or anyone, made a mistake.
function mistakes() {
  const whose = byId("whose").value;
  const isChosen = (player) => whose === "" || player === Number(whose);
  return [...steps.keys()].filter((index) => steps[index].better !== null && isChosen(steps[index].player));
}

function nextMistake() {
  const all = mistakes();
  if (all.length) go(all.find((index) => index > shown) ?? all[0]);
}

function setUpMistakes() {
  const whose = byId("whose");
  for (const { player } of data.totals) html(whose, "option", data.players[player].name, { value: player });
  html(whose, "option", "Anyone", { value: "" });
  whose.value = data.you ?? data.totals.find(({ costliest }) => costliest.length)?.player ?? "";
  whose.onchange = () => {
    byId("mistake").disabled = !mistakes().length;
    graph.emphasize(data.players[whose.value]?.side);
  };
  whose.onchange();
  byId("mistake").onclick = nextMistake;
}

function setUpLinks() {
  if (!data.address) return byId("links").remove();
  history.replaceState(null, "", data.address + location.hash);
  byId("record").href = `${data.address}.txt`;
  byId("save").href = `${data.address}.html`;
}

const keys = {
  ArrowLeft: () => go(shown - 1),
  ArrowRight: () => go(shown + 1),
  Home: () => go(0),
  End: () => go(steps.length),
  m: nextMistake,
  M: nextMistake,
};
document.addEventListener("keydown", (event) => {
  if (!keys[event.key] || hasModifier(event)) return;
  event.preventDefault();
  keys[event.key]();
});

const goToAddress = () => go((parseInt(location.hash.slice(1)) || 1) - 1);
window.addEventListener("hashchange", goToAddress);
byId("back").onclick = keys.ArrowLeft;
byId("next").onclick = keys.ArrowRight;
byId("slider").max = steps.length + 1;
byId("slider").oninput = (event) => go(Number(event.target.value) - 1);
byId("result").textContent = `${end.words} ${data.teams}`;
byId("legend").textContent = data.legend;
byId("goal").textContent = data.goal;
setUpLinks();
drawTotals();
drawCostliest();
drawColumns();
setUpMistakes();
goToAddress();
