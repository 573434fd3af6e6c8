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
    namePlayer(html(byId("players"), "span"), player);
    [chanceCells[player]] = ["", luck, lost].map((text) => html(row, "td", text));
  }
}

function drawCostliest() {
  for (const { player, costliest, remark } of data.totals) {
    const heading = html(byId("costliest"), "h3");
    namePlayer(heading, player);
    if (remark) html(byId("costliest"), "div", remark, { class: "note" });
    for (const { step, words } of costliest) {
      html(byId("costliest"), "button", words, { "data-step": step }).onclick = () => {
        go(step);
        showWithBoard(byId("roll"));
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
  byId("options").hidden = byId("meanings").hidden = !step?.moves.length;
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
  showPlace();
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

const chosenPlayers = () => byId("whose").value.split(",").map(Number);

// The steps at which one of the chosen players made a mistake.
function mistakes() {
  const chosen = chosenPlayers();
  return [...steps.keys()].filter((index) => steps[index].better !== null && chosen.includes(steps[index].player));
}

// Which of those mistakes this step is.
function showPlace() {
  const all = mistakes();
  const place = all.includes(shown) ? `Mistake ${all.indexOf(shown) + 1} of ${all.length}.` : "";
  byId("place").textContent = all.length ? place : "There is no mistake to go to.";
}

function nextMistake() {
  const all = mistakes();
  const next = all.find((index) => index > shown);
  if (!all.length) return;
  go(next ?? all[0]);
  if (!scrollY) showWithBoard(byId("roll"));
  if (next === undefined) byId("place").append(" There is no later one, so this is the first.");
}

function setUpMistakes() {
  const [whose, everyone] = [byId("whose"), [...data.players.keys()]];
  if (data.focus.length > 1) html(whose, "option", data.players[data.focus[0]].playedBy, { value: data.focus });
  for (const { player, label } of data.totals) html(whose, "option", label, { value: player });
  html(whose, "option", "Anyone", { value: everyone });
  whose.value = data.focus.length ? data.focus : everyone;
  whose.onchange = () => {
    const sides = new Set(chosenPlayers().map((player) => data.players[player].side));
    byId("mistake").disabled = !mistakes().length;
    graph.emphasize(sides);
    showPlace();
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

function goToAddress() {
  const opening = (data.opensOnMistake && mistakes()[0]) || 0;
  go(parseInt(location.hash.slice(1)) - 1 || (location.hash ? 0 : opening));
}

window.addEventListener("hashchange", goToAddress);
byId("back").onclick = keys.ArrowLeft;
byId("next").onclick = keys.ArrowRight;
byId("slider").max = steps.length + 1;
byId("slider").oninput = (event) => go(Number(event.target.value) - 1);
byId("result").textContent = `${end.words} ${data.teams}`;
byId("grading").textContent = data.grading;
byId("meanings").textContent = data.meanings.join(" ");
byId("legend").textContent = data.legend;
byId("goal").textContent = data.goal;
setUpLinks();
drawTotals();
drawCostliest();
drawColumns();
setUpMistakes();
goToAddress();
if (data.opensOnMistake) showWithBoard(byId("roll"));
