const { frames, analysis } = data;
const grades = analysis.turns;
const board = new Board(byId("board"));
const NOTABLE_COST = 0.0005;
const DASHES = ["", "6 3", "2 2", "8 2 2 2", "10 4", "1 4"];
const signed = (chance) => (chance < 0 ? "" : "+") + percent(chance);
const xOf = (roll) => (380 * roll) / Math.max(1, grades.length);
const yOf = (chance) => 143 - 136 * chance;
let shown = 0;

function drawGraph(graph) {
  svg(graph, "path", { d: `M0 ${yOf(0.5)}H400`, stroke: "#ddd" });
  (grades[0]?.chances ?? []).forEach((_, side) => {
    const points = grades.map((grade, index) => [xOf(index + 1), yOf(grade.chances[side])]);
    const line = { points: points.join(" "), fill: "none", "stroke-dasharray": DASHES[side] };
    svg(graph, "polyline", { ...line, stroke: "#33281a55", "stroke-width": 2.6 });
    svg(graph, "polyline", { ...line, stroke: drawing.colours[side], "stroke-width": 1.8 });
    const peak = points.reduce((best, point) => (point[1] < best[1] ? point : best));
    svg(graph, "g", { transform: `translate(${peak}) scale(14)` }, drawing.marbles[side]);
  });
  graph.addEventListener("click", (event) => go(Math.round((400 * event.offsetX) / graph.clientWidth / xOf(1))));
  return svg(graph, "path", { stroke: "#33281a" });
}

const cursor = drawGraph(byId("graph"));
const chanceCells = analysis.totals.map((total, player) => {
  const row = html(byId("totals"), "tr");
  nameTag(html(row, "td"), player, total.name);
  return ["", signed(total.luck), percent(total.error)].map((text) => html(row, "td", text))[0];
});

function go(roll) {
  shown = Math.max(0, Math.min(grades.length, roll));
  const grade = grades[shown - 1];
  board.show(frames[shown], frames[shown - 1]?.move);
  byId("slider").value = shown;
  byId("counter").textContent = `${shown} / ${grades.length}`;
  cursor.setAttribute("d", `M${xOf(shown)} 0V150`);
  chanceCells.forEach((cell, player) => {
    cell.textContent = grade ? percent(grade.chances[player % grade.chances.length]) : "";
  });
  const comment = byId("comment");
  comment.replaceChildren();
  html(comment, "div", grade ? `${grade.text} Luck ${signed(grade.luck)}.` : "Before the first move.");
  if (grade?.cost >= NOTABLE_COST) {
    html(comment, "div", `Best was ${grade.best}. This cost ${percent(grade.cost)}.`).className = "mistake";
  } else if (grade?.best) {
    html(comment, "div", grade.cost > 0 ? `As good as the best, ${grade.best}.` : "The best move.");
  }
  if (shown === grades.length) html(comment, "div", frames[shown].text);
}

function nextMistake() {
  const index = grades.findIndex((grade, at) => at >= shown && grade.cost >= NOTABLE_COST);
  go(index < 0 ? grades.length : index + 1);
}

const keys = {
  ArrowLeft: () => go(shown - 1),
  ArrowRight: () => go(shown + 1),
  Home: () => go(0),
  End: () => go(grades.length),
  m: nextMistake,
  M: nextMistake,
};
document.addEventListener("keydown", (event) => {
  if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  keys[event.key]();
});
byId("back").onclick = keys.ArrowLeft;
byId("next").onclick = keys.ArrowRight;
byId("mistake").onclick = nextMistake;
byId("slider").max = grades.length;
byId("slider").oninput = (event) => go(Number(event.target.value));
byId("judge").textContent = analysis.judge;
go(0);
