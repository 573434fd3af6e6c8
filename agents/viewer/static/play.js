const MOVE_KEYS = "123456789ABCDEFGIJKLMOPQRSTU"; // one for each action there can be; H and N have other jobs
const SETTLE_MS = 300; // input this soon after a new roll shows was meant for the roll before
const SLOW_MS = 400;
const RESTARTED = "#restarted";
const ELSEWHERE = "This game went on in another window. Here is how it stands now.";

const board = new Board(byId("board"));
const log = new Log(byId("log"));
let state = null;
let isReady = false; // for the person's next move
let chosenSource = null;
let usesKeyboard = false;
let areClicksSpent = false; // a click of the current double or triple click has been used, or came too early

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

async function request(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, body ? post : {}).catch(() => {
    throw new Error("The server does not answer. Start it again with aggravation play --web, then try again.");
  });
  const answer = await response.json().catch(() => null);
  if (!response.ok || !answer) throw new Error(answer?.error ?? `The server failed with status ${response.status}.`);
  return answer;
}

// Drawing

function showPlayers(frame) {
  const order = [...data.players.keys()].sort((one, other) => data.players[one].side - data.players[other].side);
  byId("names").replaceChildren();
  for (const player of order) {
    const row = html(byId("names"), "tr", "", { class: frame.roll && player === frame.player ? "current" : "" });
    playerCell(row, player);
    html(row, "td", frame.marbles[player].filter((hole) => hole === BASE).length);
    html(row, "td", frame.marbles[player].filter((hole) => hole >= HOME && hole < CENTER).length);
  }
}

// The position before roll `index`, with the trails of the person's last move and of all moves since.
function showFrame(index) {
  board.show(state.frames[index]);
  showPlayers(state.frames[index]);
  log.show(state, index);
  for (const { last, kind } of state.log.entries) {
    if (kind === "passes" || last < state.log.first_new - 1 || last >= index) continue;
    board.trail(state.frames[last]);
    if (kind === "hit-on-you") board.markHit(state.frames[last].move);
  }
}

async function animateFrom(first) {
  for (let index = first; index < state.frames.length - 1; index++) {
    const [frame, pace] = [state.frames[index], Number(byId("pace").value)];
    if (!pace) return;
    showFrame(index);
    byId("status").textContent = frame.words;
    if (frame.player !== state.seat || !frame.move) await pause(800 * pace);
    if (frame.move) await board.slide(frame.move, 240 * pace);
  }
}

async function showEarlierGames() {
  const { games, note } = await request("/games").catch(() => ({ games: [] }));
  byId("earlier").hidden = !games.length;
  byId("games-note").textContent = note;
  byId("games").replaceChildren();
  for (const { id, words, finished, obstacle } of games) {
    const item = html(byId("games"), "li");
    html(item, "p", words);
    const row = html(item, "div", "", { class: "row" });
    html(row, "a", "Review", { class: "button", href: `/games/${id}` });
    if (obstacle) html(item, "p", obstacle, { class: "note" });
    else if (!finished) html(row, "button", "Go on with it").onclick = () => leaveFor("/resume", { game: id });
  }
}

// Ring the marbles that can move, and the targets of the chosen one.
function chooseSource(source) {
  chosenSource = source;
  if (!isReady || !state.moves.length) return;
  const sources = [...new Map(state.moves.map((move) => [move.source, move])).values()].map((move) => ({
    at: board.corners(move)[0],
    kind: move.source === source ? "source chosen" : "source",
    choose: () => chooseSource(move.source),
  }));
  const targets = state.moves
    .filter((move) => move.source === source)
    .map((move) => ({ at: board.point(move.owner, move.target), kind: "target", choose: () => play(move), move }));
  board.offer([...sources, ...targets]);
}

function showTurn() {
  const isOver = !state.moves.length;
  showFrame(state.frames.length - 1);
  byId("review").href = `/games/${state.game}`;
  byId("record").href = `/games/${state.game}.txt`;
  board.numberHoles(state.moves[0]?.owner ?? state.seat);
  byId("status").textContent = state.log.prompt;
  for (const notice of state.log.notices) html(byId("notices"), "p", notice);
  byId("ending").hidden = !isOver;
  byId("hint").hidden = byId("how").hidden = isOver;
  state.moves.forEach((move, index) => {
    const button = html(byId("moves"), "button", "", { "aria-keyshortcuts": MOVE_KEYS[index], "data-guarded": "" });
    html(button, "kbd", MOVE_KEYS[index]);
    const text = html(button, "span", " ");
    describeMove(text, move);
    html(text, "span", "", { class: "figures" });
    board.previewOn(button, move);
    button.onclick = () => play(move);
  });
  if (document.activeElement === byId("turn") && !isOver) {
    byId("moves").firstChild.focus({ preventScroll: true });
    if (!usesKeyboard) board.showMove(null);
  }
}

function setReady(ready) {
  isReady = ready;
  for (const control of document.querySelectorAll("button[data-guarded], a[data-guarded]")) {
    control.setAttribute("aria-disabled", !ready);
  }
}

function clearTurn() {
  // The button with the focus is about to go. The focus waits on the section, and then moves to the next one.
  const focused = document.activeElement;
  if (state && (focused === document.body || focused.closest("#moves, #hint, #retry, #new, #again, #games"))) {
    byId("turn").focus({ preventScroll: true });
  }
  for (const id of ["moves", "notices", "hint-note"]) byId(id).replaceChildren();
  for (const layer of [board.rings, board.preview]) layer.replaceChildren();
  if (state) showWithBoard(byId("turn"));
  byId("ending").hidden = true;
  showError("");
}

function showError(message, canRetry = false) {
  byId("error").textContent = message;
  byId("retry").hidden = !canRetry;
}

// Talking to the server

// What to say after a move's request has failed; nothing if the move was made all the same. Only the game as it is
// `now` can tell: an answer may be lost on its way back, and a browser may send a request twice.
function fateOfMove(action, error, now) {
  if (!now) return `Your move may not have reached the server. ${error.message}`;
  if (now.token === state.token) return `Your move was not made. ${error.message}`;
  const since = now.frames.slice(state.frames.length - 1).filter(({ move, player }) => move && player === now.seat);
  return now.game === state.game && since.length === 1 && since[0].move.action === action ? "" : ELSEWHERE;
}

// Ask the server, show what has happened since roll `first`, and offer the next move.
async function update(path, body, first) {
  setReady(false);
  areClicksSpent = true;
  clearTurn();
  const slow = setTimeout(() => (byId("status").textContent = "Waiting for the other players…"), SLOW_MS);
  let answer, failure;
  try {
    answer = await request(path, body);
  } catch (error) {
    answer = await request("/state").catch(() => null);
    failure = path === "/move" ? fateOfMove(body.action, error, answer) : error.message;
  }
  clearTimeout(slow);
  if (answer && (answer.server !== data.server || answer.table !== data.table)) {
    if (answer.server !== data.server) history.replaceState(null, "", RESTARTED);
    return location.reload(); // for its board, its players and its rules
  }
  if (answer && answer.game !== state?.game) showEarlierGames();
  state = answer ?? state;
  if (failure) showError(failure, !answer);
  else if (first !== undefined) await animateFrom(first);
  if (!state) return byId("status").replaceChildren();
  showTurn();
  setReady(false);
  await pause(SETTLE_MS);
  setReady(true);
  chooseSource(null);
}

function play(move) {
  if (isReady) update("/move", { token: state.token, action: move.action }, state.frames.length - 1);
}

// Nothing is lost by leaving a game, since it joins the earlier ones.
function leaveFor(path, body, first) {
  if (!isReady) return;
  window.scrollTo(0, 0);
  update(path, { token: state.token, ...body }, first);
}

function showHint(answer) {
  byId("status").textContent = `${state.log.prompt} The marked one is ${answer.pick}.`;
  byId("hint-note").textContent = answer.note;
  answer.moves.forEach(({ action, lines }, rank) => {
    const index = state.moves.findIndex((move) => move.action === action);
    const button = byId("moves").children[index];
    const figures = button.querySelector(".figures");
    figures.textContent = lines.join("\n");
    if (rank > 0) return;
    button.classList.add("best");
    figures.before(html(figures, "span", answer.pick, { class: "tag better" }));
    board.arrows.replaceChildren();
    board.arrow(state.moves[index], "better");
  });
}

async function hint() {
  if (!isReady || !state.moves.length) return;
  const asked = state;
  showError("");
  byId("status").textContent = `${state.log.prompt} Working out a hint…`;
  const answer = await request("/hint").catch((error) => error);
  if (state !== asked || !isReady) return; // the person has moved meanwhile
  if (answer instanceof Error) {
    byId("status").textContent = state.log.prompt;
    showError(`There is no hint. ${answer.message}`);
  } else if (answer.token === state.token) {
    showHint(answer);
  } else {
    update("/state");
    showError(ELSEWHERE);
  }
}

// Input

// A click does nothing before the new roll could be seen, or if the double click that it ends has made a move.
// Quick taps on a marble and on the hole next to it also count as a double click, and those must work.
document.addEventListener("mousedown", (event) => {
  if (event.detail > 1 && areClicksSpent) event.preventDefault(); // or it would select text
});
document.addEventListener("click", (event) => {
  areClicksSpent = !isReady || (event.detail > 1 && areClicksSpent);
  if (!areClicksSpent || !event.target.closest("[data-guarded]")) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });

document.addEventListener("pointerdown", () => (usesKeyboard = false));
document.addEventListener("keydown", (event) => {
  usesKeyboard = true;
  if (hasModifier(event)) return;
  const key = event.key.toUpperCase();
  const move = key.length === 1 && state?.moves[MOVE_KEYS.indexOf(key)];
  // A held Enter would click one button after another, and a letter would also pick a speed.
  if (move || (event.repeat && key === "ENTER")) event.preventDefault();
  if (event.repeat) return;
  if (move) play(move);
  if (key === "H") hint();
});

window.addEventListener("resize", () => chooseSource(chosenSource));
byId("hint").onclick = hint;
byId("retry").onclick = () => (isReady || !state) && update("/state");
byId("new").onclick = byId("again").onclick = () => leaveFor("/new", {}, 0);
remember(byId("pace"), "value", "change");
remember(byId("rules"), "open", "toggle");
byId("intro").textContent = `You play ${data.players[data.you].playedBy}. ${data.goal}`;
byId("teams").textContent = data.teams;
update("/state");
if (location.hash === RESTARTED) {
  history.replaceState(null, "", "/");
  showError("The server was restarted, so this is a new game. One that you had begun is under Earlier games.");
}
