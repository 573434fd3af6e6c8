// The board. It knows where holes are and how pieces look, but no rule.

const BASE = 0;
const START = 1;
const CENTER = drawing.holes[0].length - 1;
const HOME = CENTER - 4;
const RING_RADIUS = 0.56;
const TARGET_RADIUS = 0.52;
const TOUCH_PIXELS = 44;

const distance = ([x0, y0], [x1, y1]) => Math.hypot(x1 - x0, y1 - y0);
const degrees = ([x0, y0], [x1, y1]) => (Math.atan2(y1 - y0, x1 - x0) * 180) / Math.PI;

// The point `length` away from `from`, in the direction of `to`.
function towards(from, to, length) {
  return from.map((part, axis) => part + ((to[axis] - part) * length) / distance(from, to));
}

// Browsers round tiny font sizes, so text is set large and scaled down.
function label(parent, text, at, height, angle = 0) {
  const transform = `translate(${at}) rotate(${angle}) scale(${height / 20})`;
  svg(parent, "text", { transform, "font-size": 20, "text-anchor": "middle", y: 7 }).textContent = text;
}

class Board {
  constructor(root) {
    this.root = root;
    root.setAttribute("viewBox", drawing.viewBox.join(" "));
    svg(root, "g", {}, drawing.board);
    // Arrows lie below the marbles, so that they hide none.
    for (const layer of ["guides", "trails", "holes", "arrows", "preview", "pieces", "header", "rings"]) {
      this[layer] = svg(root, "g", { class: layer });
    }
    this.drawGuides(data.you ?? 0);
  }

  point(player, hole, slot = 0) {
    return hole === BASE ? drawing.bases[player][slot] : drawing.holes[player][hole];
  }

  // Which way marbles go, and the names of one player's places.
  drawGuides(player) {
    const holes = drawing.holes[player];
    for (let hole = START; hole < HOME; hole += 2) {
      const [from, to] = [holes[hole], holes[hole + 1]];
      const transform = `translate(${towards(from, to, 0.5)}) rotate(${degrees(from, to)})`;
      svg(this.guides, "path", { d: "M-0.08 -0.16L0.1 0L-0.08 0.16", transform });
    }
    const [entry, angle] = [holes[HOME - 1], degrees(holes[HOME - 1], holes[START])];
    const [cos, sin] = [Math.cos((angle * Math.PI) / 180), Math.sin((angle * Math.PI) / 180)];
    const name = (text, across, inward, turn = 0) => {
      const at = [entry[0] + across * cos - inward * sin, entry[1] + across * sin + inward * cos];
      const upright = ((angle + turn + 450) % 180) - 90;
      label(this.guides, text, at, 0.5, upright);
    };
    name("Start", 2, -0.78);
    name("Base", 4.4, -0.78);
    name("Home", -1, 2.5, 90);
  }

  numberHoles(player) {
    this.holes.replaceChildren();
    drawing.holes[player].forEach((at, hole) => {
      if (hole === BASE) return;
      svg(this.holes, "circle", { cx: at[0], cy: at[1], r: 0.37 });
      label(this.holes, hole, at, 0.46);
    });
  }

  put(layer, markup, at, attributes = {}) {
    return svg(layer, "g", { transform: `translate(${at})`, ...attributes }, markup);
  }

  // A frame has the marbles, and either a player with its roll or the winners.
  show(frame) {
    for (const layer of [this.trails, this.pieces, this.header, this.arrows, this.preview, this.rings]) {
      layer.replaceChildren();
    }
    this.frame = frame;
    this.marbles = frame.marbles.map((holes, player) =>
      holes.map((hole, slot) => this.put(this.pieces, drawing.marbles[player], this.point(player, hole, slot))));
    const [players, y] = [frame.roll ? [frame.player] : frame.winners, drawing.headerY];
    const words = frame.roll ? `${data.players[frame.player].name} rolled` : players.length > 1 ? "Winners" : "Winner";
    players.forEach((player, index) => this.put(this.header, drawing.marbles[player], [-3 - index, y]));
    if (players.length) label(this.header, words, [0, y], 0.66);
    if (frame.roll) this.put(this.header, drawing.dice[frame.roll], [3, y], { "data-roll": frame.roll });
  }

  // The marble that a move takes: of several in Base, the last, so that the others stay where they are.
  slotOf(move, frame = this.frame) {
    return frame.marbles[move.owner].lastIndexOf(move.source);
  }

  // `frame` is the position before the move.
  corners(move, frame = this.frame) {
    return [move.source, ...move.path].map((hole) => this.point(move.owner, hole, this.slotOf(move, frame)));
  }

  trail(frame) {
    const line = { points: this.corners(frame.move, frame).join(" "), class: "trail" };
    svg(this.trails, "polyline", { ...line, stroke: "#fff", "stroke-width": 0.28 });
    svg(this.trails, "polyline", { ...line, stroke: drawing.colours[frame.move.owner], "stroke-width": 0.2 });
  }

  markHit(move) {
    const corners = Array.from({ length: 20 }, (_, index) => {
      const [radius, angle] = [index % 2 ? 0.55 : 0.85, (Math.PI * index) / 10];
      return [radius * Math.cos(angle), radius * Math.sin(angle)];
    });
    const transform = `translate(${this.point(move.owner, move.target)})`;
    svg(this.trails, "polygon", { points: corners.join(" "), transform, class: "hit" });
  }

  // An arrow is always for a move of the position that is shown. Its head stops short of a marble that is hit.
  arrow(move, kind, layer = this.arrows) {
    const corners = this.corners(move);
    const [before, target] = corners.slice(-2);
    const tip = move.aggravates === null ? 0.1 : 0.36;
    const line = [...corners.slice(0, -1), towards(target, before, tip + 0.3)];
    const group = svg(layer, "g", { class: `arrow ${kind}`, "data-action": move.action });
    const transform = `translate(${towards(target, before, tip)}) rotate(${degrees(before, target)})`;
    for (const part of ["casing", "line"]) {
      svg(group, "polyline", { points: line.join(" "), class: part });
      svg(group, "circle", { cx: target[0], cy: target[1], r: TARGET_RADIUS, class: part });
    }
    svg(group, "path", { d: "M0 0L-0.5 0.3V-0.3Z", transform, class: "head" });
  }

  showMove(move) {
    this.preview.replaceChildren();
    if (move) this.arrow(move, "previewed", this.preview);
  }

  // Show a move while `element` is hovered or focused.
  previewOn(element, move) {
    for (const name of ["pointerenter", "focus"]) element.addEventListener(name, () => this.showMove(move));
    for (const name of ["pointerleave", "blur"]) element.addEventListener(name, () => this.showMove(null));
  }

  async slide(move, millisecondsPerHole) {
    const marble = this.pieces.appendChild(this.marbles[move.owner][this.slotOf(move)]);
    const steps = this.corners(move).map(([x, y]) => ({ transform: `translate(${x}px, ${y}px)` }));
    await marble.animate(steps, { duration: millisecondsPerHole * steps.length, fill: "forwards" }).finished;
  }

  // Ring the places that can be clicked. Holes may be smaller than a finger, so each ring reaches further than it
  // shows, and a click goes to the nearest.
  offer(places) {
    const reach = Math.max(RING_RADIUS, TOUCH_PIXELS / 2 / this.root.getScreenCTM().a);
    this.rings.replaceChildren();
    for (const { at } of places) svg(this.rings, "circle", { cx: at[0], cy: at[1], r: reach, class: "reach" });
    for (const { at, kind } of places) {
      const ring = this.put(this.rings, "", at, { class: `ring ${kind}` });
      for (const part of ["casing", "line"]) svg(ring, "circle", { r: RING_RADIUS, class: part });
    }
    const nearest = (event) => {
      const point = pointIn(this.root, event);
      return places.reduce((best, place) => (distance(place.at, point) < distance(best.at, point) ? place : best));
    };
    this.rings.onclick = (event) => nearest(event).choose();
    this.rings.onpointermove = (event) => this.showMove(nearest(event).move);
    this.rings.onpointerleave = () => this.showMove(null);
  }
}
