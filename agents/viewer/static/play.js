const board = new Board(byId("board"));
let state = null;
let busy = true;

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const lastMoveBefore = (index) => state.frames.slice(0, index).findLast((frame) => frame.move)?.move;

async function request(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, body ? post : {});
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function showFrame(index) {
  board.show(state.frames[index], lastMoveBefore(index));
  byId("log").replaceChildren();
  for (const frame of state.frames.slice(Math.max(0, index - 8), index).reverse()) html(byId("log"), "li", frame.text);
}

async function animateFrom(first) {
  for (let index = first; index < state.frames.length - 1; index++) {
    const frame = state.frames[index];
    const pace = Number(byId("pace").value);
    if (!pace) return;
    showFrame(index);
    byId("status").textContent = frame.text;
    if (frame.player !== state.seat || !frame.move) await pause(800 * pace);
    if (frame.move) await board.slide(frame.move, 240 * pace);
  }
}

// Ask the server, show what has happened since roll `first`, and offer the next move.
async function update(path, body, first) {
  busy = true;
  byId("moves").replaceChildren();
  board.overlay.replaceChildren();
  byId("error").textContent = "";
  byId("hint").disabled = byId("new").disabled = true;
  try {
    state = await request(path, body);
    if (first !== undefined) await animateFrom(first);
  } catch (error) {
    byId("error").textContent = error instanceof TypeError ? "The server does not answer. Is it running?" : error.message;
    state = await request("/state").catch(() => state);
  }
  busy = false;
  if (state) offerMoves();
}

function play(move) {
  if (!busy) update("/move", { token: state.token, action: move.action }, state.frames.length - 1);
}

function select(source) {
  board.overlay.replaceChildren();
  const sources = new Map(state.moves.map((move) => [move.source, move]));
  for (const [hole, move] of sources) {
    board.ring(board.corners(move)[0], hole === source ? "source chosen" : "source", () => select(hole));
  }
  for (const move of state.moves.filter((option) => option.source === source)) {
    board.ring(board.point(move.owner, move.target), "target", () => play(move));
  }
}

function offerMoves() {
  const frame = state.frames.at(-1);
  const over = frame.winners.length > 0;
  showFrame(state.frames.length - 1);
  byId("status").textContent = over ? frame.text : `You are player ${state.seat}, and rolled ${frame.roll}.`;
  byId("review").hidden = !over;
  byId("hint").disabled = over;
  byId("new").disabled = false;
  byId("names").replaceChildren();
  state.names.forEach((name, player) => nameTag(html(byId("names"), "span"), player, name));
  byId("moves").replaceChildren();
  state.moves.forEach((move, index) => {
    html(byId("moves"), "button", `${index + 1}. ${move.text}`).onclick = () => play(move);
  });
  select(null);
}

async function hint() {
  if (busy || !state.moves.length) return;
  const answer = await request("/hint").catch(() => null);
  if (busy) return;
  if (answer?.token !== state.token) return update("/state");
  byId("status").textContent = `You rolled ${state.frames.at(-1).roll}. Your chances, says ${answer.judge}:`;
  answer.moves.forEach(({ action, chance }, rank) => {
    const index = state.moves.findIndex((move) => move.action === action);
    const button = byId("moves").children[index];
    button.textContent = `${index + 1}. ${state.moves[index].text}: ${percent(chance)} to win`;
    button.classList.toggle("best", rank === 0);
    if (rank === 0) select(state.moves[index].source);
  });
}

document.addEventListener("keydown", (event) => {
  if (busy || !state || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key.toLowerCase() === "h") hint();
  const move = state.moves[Number(event.key) - 1];
  if (move) play(move);
});
byId("hint").onclick = hint;
byId("new").onclick = () => {
  if (!state.moves.length || confirm("Leave this game? Its record is kept.")) update("/new", { token: state.token }, 0);
};
update("/state");
