// Each side's chance of winning over the game, with the costliest moves marked.

const PLOT = { left: 44, right: 326, top: 14, bottom: 200 };
const DASHES = ["", "6 3", "2 2", "8 2 2 2", "10 4", "1 4"];

class Graph {
  // `goTo` is called with the index of the step that is clicked.
  constructor(root, legend, goTo) {
    this.count = Math.max(1, data.steps.length);
    this.drawAxes(svg(root, "g", { class: "axes" }));
    this.lines = (data.steps[0]?.chances ?? []).map((_, side) => this.drawSide(root, legend, side));
    this.cursor = svg(root, "path", { class: "cursor" });
    for (const { player, costliest } of data.totals.toReversed()) {
      for (const mistake of costliest) this.drawMark(root, player, mistake);
    }
    root.onclick = (event) => {
      const [x] = pointIn(root, event);
      const nearest = Math.round(((x - PLOT.left) * this.count) / (PLOT.right - PLOT.left)) - 1;
      goTo(Number(event.target.dataset.step ?? nearest));
    };
  }

  x(roll) {
    return PLOT.left + ((PLOT.right - PLOT.left) * Math.min(roll, this.count)) / this.count;
  }

  y(chance) {
    return PLOT.bottom - (PLOT.bottom - PLOT.top) * chance;
  }

  drawAxes(axes) {
    for (const percent of [0, 25, 50, 75, 100]) {
      const y = this.y(percent / 100);
      svg(axes, "path", { d: `M${PLOT.left} ${y}H${PLOT.right}` });
      svg(axes, "text", { x: PLOT.left - 5, y: y + 4, "text-anchor": "end" }, `${percent}%`);
    }
    const unit = 10 ** Math.floor(Math.log10(Math.max(1, this.count / 6)));
    const tick = [1, 2, 5, 10].map((factor) => factor * unit).find((size) => this.count / size <= 6);
    for (let roll = 0; roll <= this.count; roll += tick) {
      svg(axes, "path", { d: `M${this.x(roll)} ${PLOT.top}V${PLOT.bottom + 4}` });
      svg(axes, "text", { x: this.x(roll), y: PLOT.bottom + 18, "text-anchor": "middle" }, `${roll}`);
    }
    svg(axes, "text", { x: (PLOT.left + PLOT.right) / 2, y: PLOT.bottom + 34, "text-anchor": "middle" }, "Roll");
  }

  drawLine(parent, side, points) {
    const group = svg(parent, "g", { class: "chances", "stroke-dasharray": DASHES[side] });
    svg(group, "polyline", { points, class: "casing" });
    svg(group, "polyline", { points, stroke: drawing.colours[side] });
    return group;
  }

  drawSide(root, legend, side) {
    const entry = html(legend, "span");
    this.drawLine(svg(entry, "svg", { class: "sample", viewBox: "0 -4 26 8", "aria-hidden": true }), side, "0,0 26,0");
    entry.append(data.sides[side]);
    const points = data.steps.map((step, index) => [this.x(index + 1), this.y(step.chances[side])]);
    return this.drawLine(root, side, points.join(" "));
  }

  drawMark(root, player, { step, words }) {
    const transform = `translate(${this.x(step + 1)} ${this.y(data.steps[step].chances[data.players[player].side])})`;
    const shape = { d: "M0 0L-6 -12H6Z", transform, fill: drawing.colours[player], class: "mark", "data-step": step };
    svg(svg(root, "path", shape), "title").textContent = `${data.players[player].name}. ${words}`;
  }

  // Fade the lines of all sides but this set.
  emphasize(sides) {
    this.lines.forEach((line, side) => line.classList.toggle("faded", !sides.has(side)));
  }

  showStep(index) {
    this.cursor.setAttribute("d", `M${this.x(index + 1)} ${PLOT.top}V${PLOT.bottom}`);
  }
}
