// The order of a trace's cards, which the annotator changes by inserting, deleting and moving steps.

export class Order {
  history = [];

  /** `logged` ends with the final answer. `steps` is a saved order or null, and `make` gives the card of a new step. */
  constructor(logged, steps, make) {
    Object.assign(this, { logged, make });
    const numbered = logged.slice(0, -1);
    const kept = steps?.map((step) => (typeof step === "number" ? numbered[step] : make(step))).filter(Boolean) ?? numbered;
    this.cards = [...kept, logged.at(-1)];
    this.deleted = new Set(logged.filter((card) => !this.cards.includes(card)));
    // A deleted step stays in view, behind the step that it followed.
    for (const card of this.deleted) this.cards.splice(this.cards.indexOf(logged[card.index - 1]) + 1, 0, card);
  }

  get kept() {
    return this.cards.filter((card) => !this.deleted.has(card));
  }

  /** As the server takes it: null where the steps are as logged. */
  get steps() {
    const { kept, logged } = this;
    const isAsLogged = kept.length === logged.length && kept.every((card, n) => card === logged[n]);
    return isAsLogged ? null : kept.slice(0, -1).map((card) => card.place);
  }

  /** Does "insert", "delete", "up" or "down" at a card, and gives the card to go to. */
  change(change, card) {
    const [at, cards, deleted] = [this.cards.indexOf(card), [...this.cards], new Set(this.deleted)];
    const to = at + ({ up: -1, down: 1 }[change] ?? 0);
    if (change === "insert") cards.splice(at, 0, this.make());
    else if (card.index === null || to < 0 || to === cards.length - 1) return card;
    else if (to !== at) [cards[at], cards[to]] = [cards[to], card];
    else if (card.isNew) cards.splice(at, 1);
    else if (!deleted.delete(card)) deleted.add(card);
    this.history.push([this.cards, this.deleted, card]);
    Object.assign(this, { cards, deleted });
    return cards[to];
  }

  /** Gives the card at which the undone change was made. */
  undo() {
    if (!this.history.length) return null;
    const [cards, deleted, card] = this.history.pop();
    Object.assign(this, { cards, deleted });
    return card;
  }

  /** What became of each card. The longest run of steps that are still in order counts as not moved. */
  get changes() {
    const runs = [];
    for (const card of this.kept.filter((each) => typeof each.index === "number")) {
      const earlier = runs.filter((run) => run.at(-1).index < card.index);
      runs.push([...earlier.reduce((best, run) => (run.length > best.length ? run : best), []), card]);
    }
    const stayed = new Set([this.logged.at(-1), ...runs.reduce((best, run) => (run.length > best.length ? run : best), [])]);
    const change = (card) => (card.isNew ? "Inserted" : this.deleted.has(card) ? "Deleted" : stayed.has(card) ? "" : "Moved");
    return new Map(this.cards.map((card) => [card, change(card)]));
  }
}
