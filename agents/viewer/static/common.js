"use strict";
// What both pages use. Markup comes only from `drawing`, which holds no user's text; names go through textContent.

const data = JSON.parse(document.getElementById("data").textContent);
const drawing = data.drawing;
const byId = (id) => document.getElementById(id);
const hasModifier = (event) => event.ctrlKey || event.metaKey || event.altKey;

function svg(parent, tag, attributes = {}, markup = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.innerHTML = markup;
  return parent.appendChild(element);
}

function html(parent, tag, text = "", attributes = {}) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

// Where a pointer event happened, in the units of an SVG's own drawing.
function pointIn(root, event) {
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(root.getScreenCTM().inverse());
  return [x, y];
}

function badge(parent, player) {
  svg(parent, "svg", { class: "badge", viewBox: "-0.55 -0.55 1.1 1.1", "aria-hidden": true }, drawing.marbles[player]);
}

// A player's marble, its colour, and who plays it.
function namePlayer(parent, player) {
  badge(parent, player);
  parent.append(`${data.players[player].name} `);
  html(parent, "span", data.players[player].playedBy, { class: "note" });
}

// The first cell of a player's row in a table.
function playerCell(row, player) {
  namePlayer(html(row, "th", "", { scope: "row" }), player);
}

// On a small screen, scroll so that the board is whole, and the `section` that goes with it begins in sight.
function showWithBoard(section) {
  const [picture, box] = [byId("board"), section].map((element) => element.getBoundingClientRect());
  const isInOneColumn = box.left < picture.right && picture.left < box.right;
  if (isInOneColumn || picture.bottom > innerHeight) document.querySelector("main").scrollIntoView();
}

// A move in words, and by its holes while numbers are on.
function describeMove(parent, move) {
  parent.append(`${move.words} `);
  html(parent, "span", `[${move.holes}]`, { class: "holes note" });
}

// Keep a property of a control across visits. A browser may refuse storage, and then it is simply not kept.
function remember(control, property, eventName) {
  const key = `aggravation.${control.id}`;
  try {
    control[property] = JSON.parse(localStorage.getItem(key)) ?? control[property];
    control.addEventListener(eventName, () => localStorage.setItem(key, JSON.stringify(control[property])));
  } catch {}
}

function setUpNumbers() {
  const show = () => document.body.classList.toggle("numbered", byId("numbers").checked);
  remember(byId("numbers"), "checked", "change");
  byId("numbers").addEventListener("change", show);
  document.addEventListener("keydown", (event) => {
    if (event.key.toLowerCase() === "n" && !event.repeat && !hasModifier(event)) byId("numbers").click();
  });
  show();
}

function setUpRules() {
  const list = html(byId("rules"), "dl");
  for (const [heading, text] of Object.entries(data.rules)) {
    html(list, "dt", heading);
    html(list, "dd", text);
  }
}

setUpNumbers();
setUpRules();
