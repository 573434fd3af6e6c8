// The log of the game in play. It only grows, so that an opened fold stays open.

class Log {
  constructor(list) {
    [this.list, this.items, this.gameId] = [list, [], null];
    this.divider = document.createElement("li");
    this.divider.className = "divider";
    this.divider.textContent = "↓ What happened after your last move";
  }

  // Show the entries that end before roll `end`, and set off those since the person's last move.
  show(state, end) {
    const { entries, first_new: firstNew } = state.log;
    if (this.gameId !== state.game) {
      [this.items, this.gameId] = [[], state.game];
      this.list.replaceChildren();
    }
    const added = entries.slice(this.items.length).filter((entry) => entry.last < end);
    this.items.push(...added.map((entry) => this.add(entry, state.frames[entry.last])));
    this.items.forEach((item, index) => item.classList.toggle("new", entries[index].last >= firstNew));
    this.divider.remove();
    if (firstNew) this.list.querySelector(".new")?.before(this.divider);
    if (added.length) this.list.scrollTop = this.list.scrollHeight;
  }

  add(entry, frame) {
    const item = html(this.list, "li", "", { class: entry.kind });
    if (entry.folded.length) {
      const fold = html(item, "details");
      html(fold, "summary", entry.words);
      for (const words of entry.folded) html(fold, "div", words);
    } else {
      badge(item, frame.player);
      html(item, "span", entry.words);
    }
    return item;
  }
}
