"use strict";
// The board, for both pages. It knows where holes are and how pieces look, but no rule.
// Markup comes only from `drawing`, which holds no user's text; names go through textContent.

const data = JSON.parse(document.getElementById("data").textContent);
const drawing = data.drawing;
const byId = (id) => document.getElementById(id);
const percent = (chance) => `${(100 * chance).toFixed(1)}%`;

function svg(parent, tag, attributes = {}, markup = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.innerHTML = markup;
  return parent.appendChild(element);
}

function html(parent, tag, text = "") {
  const element = document.createElement(tag);
  element.textContent = text;
  return parent.appendChild(element);
}

function nameTag(parent, player, name) {
  svg(parent, "svg", { class: "badge", viewBox: "-0.55 -0.55 1.1 1.1" }, drawing.marbles[player]);
  parent.append(name);
}

class Board {
  constructor(root) {
    root.setAttribute("viewBox", drawing.viewBox.join(" "));
    svg(root, "g", {}, drawing.board);
    [this.trail, this.pieces, this.overlay] = [0, 1, 2].map(() => svg(root, "g"));
  }

  point(player, hole, slot = 0) {
    return hole === 0 ? drawing.bases[player][slot] : drawing.holes[player][hole];
  }

  put(markup, [x, y]) {
    return svg(this.pieces, "g", { transform: `translate(${x} ${y})` }, markup);
  }

  show(frame, lastMove) {
    for (const layer of [this.trail, this.pieces, this.overlay]) layer.replaceChildren();
    this.frame = frame;
    this.marbles = frame.marbles.map((holes, player) =>
      holes.map((hole, slot) => this.put(drawing.marbles[player], this.point(player, hole, slot))));
    if (lastMove) this.showPath(lastMove);
    const shown = frame.roll ? [frame.player] : frame.winners;
    shown.forEach((player, index) => this.put(drawing.marbles[player], [-1.9 - index, drawing.headerY]));
    const words = frame.roll ? "to move" : shown.length ? "won" : "";
    const label = { "font-size": 20, "text-anchor": "middle", transform: "scale(0.029)", y: 7 };
    svg(this.put("", [0, drawing.headerY]), "text", label).textContent = words;
    if (frame.roll) this.put(drawing.dice[frame.roll], [2, drawing.headerY]);
  }

  // The marble that a move takes: of several in Base, the last, so that the others stay where they are.
  slotOf(move) {
    return Math.max(0, this.frame.marbles[move.owner].lastIndexOf(move.source));
  }

  corners(move) {
    return [move.source, ...move.path].map((hole) => this.point(move.owner, hole, this.slotOf(move)));
  }

  showPath(move) {
    const line = { points: this.corners(move).join(" "), fill: "none", "stroke-linecap": "round", "stroke-dasharray": "0 0.333" };
    svg(this.trail, "polyline", { ...line, stroke: "#fff", "stroke-width": 0.28 });
    svg(this.trail, "polyline", { ...line, stroke: drawing.colours[move.owner], "stroke-width": 0.2 });
  }

  async slide(move, millisecondsPerHole) {
    const marble = this.pieces.appendChild(this.marbles[move.owner][this.slotOf(move)]);
    const steps = this.corners(move).map(([x, y]) => ({ transform: `translate(${x}px, ${y}px)` }));
    await marble.animate(steps, { duration: millisecondsPerHole * steps.length, fill: "forwards" }).finished;
  }

  ring([cx, cy], kind, onClick) {
    const ring = svg(this.overlay, "circle", { cx, cy, r: 0.54, class: `ring ${kind}` });
    ring.addEventListener("click", onClick);
  }
}
