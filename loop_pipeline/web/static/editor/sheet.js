// What the trace page shows: the cards of one version of a trace, with the annotator's work in them.

import { Card, NEW_STEP, said } from "./cards.js";
import { $, SIGNALS, badge, count, el, showProblem, text, traceUrl } from "./common.js";
import { Order } from "./order.js";

export class Sheet {
  /** `answerWasAt` is the step that the work's final answer has become, if the conversation has gone on. */
  constructor(opened, { edits, labels, steps }, onChange, answerWasAt) {
    const { trace, scheme, categories, tools } = opened;
    const arrange = opened.arranges_steps && ((change, card) => this.arrange(change, card));
    const page = { scheme, categories, tools, onChange, arrange, onMeasure: () => this.render() };
    const card = (spec) => {
      const made = new Card(spec, page);
      made.entry.onclick = () => this.goTo(made);
      made.node.addEventListener("focusin", () => this.select(made));
      return made;
    };
    const newCard = (step = {}) => {
      const made = card(NEW_STEP);
      for (const field of made.boxes) field.fill({ edited_text: step[field.name] ?? "" });
      return made;
    };
    const logged = trace.cards.map(card);
    const gained = logged.slice(answerWasAt ?? logged.length, -1).map((each) => each.index);
    Object.assign(this, { opened, page, logged, order: new Order(logged, steps && [...steps, ...gained], newCard) });
    for (const edit of edits) this.placeOf(edit)?.fill(edit);
    for (const label of labels) logged.at(label.step_index ?? answerWasAt ?? -1)?.mark(label);
    const lost = edits.filter((edit) => !this.placeOf(edit)).map((edit) => `\n${edit.edited_text}`);
    showProblem(lost.length && { message: `These edits have no place in this text, and saving leaves them out:${lost.join("")}` });

    const prompts = trace.opening.filter((message) => message.role === "system");
    const further = trace.opening.filter((message) => message.role === "user").slice(1);
    const task = el(
      "section",
      { className: "card task" },
      el("span", { className: "name" }, "Task"),
      text(trace.task_description, "scrolls"),
      prompts.map(({ content }) => el("details", {}, el("summary", {}, "System prompt"), text(content, "original scrolls"))),
    );
    const guide = el("p", { className: "guide muted" }, scheme.description);
    this.opening = [task, ...further.map(({ content }) => said("User", content)), guide];
    this.layOut();
    this.showSuccess(opened.success);
    $("arranging").hidden = !arrange;
    $("trace-id").textContent = trace.id;
    $("signals").replaceChildren(...trace.signals.map((signal) => badge(...SIGNALS[signal])));
    $("changed").hidden = trace.version === opened.newest_version;
    $("page").hidden = false;
    this.select(this.cards[0]);
    this.render();
  }

  get cards() {
    return this.order.cards;
  }

  layOut() {
    $("cards").replaceChildren(...this.opening, ...this.cards.flatMap((card) => [card.node, ...card.after]));
    $("outline").replaceChildren(...this.cards.map((card) => card.entry));
  }

  /** A step is copied without its result, which was another task's. */
  showSuccess(success) {
    $("success").hidden = !success;
    if (!success) return;
    const copy = (name, action, prepare) => {
      const onclick = () => {
        prepare();
        const field = this.current.boxes.find((each) => each.isAction) ?? this.current.boxes[0];
        field?.type(action);
        field?.box.focus();
      };
      return el("button", { className: "link", onclick }, name);
    };
    const steps = success.actions.map((action) =>
      el("li", {}, text(action, "scrolls"), this.page.arrange && copy("Insert before", action, () => this.arrange("insert")), copy("Copy over", action, () => {})),
    );
    const link = el("a", { href: traceUrl(success.id), tabIndex: -1 }, success.id);
    $("success").replaceChildren(el("h2", {}, "The closest successful run"), link, text(success.request, "scrolls"), el("ol", {}, steps));
  }

  /** `change` is one of the order's, or "undo". */
  arrange(change, card = this.current) {
    const target = this.page.arrange && (change === "undo" ? this.order.undo() : this.order.change(change, card));
    if (!target) return;
    this.layOut();
    this.page.onChange();
    this.goTo(target);
    if (change === "insert") target.boxes[0].box.focus();
  }

  /** The field that an edit belongs in. A final answer becomes a step when its conversation goes on. */
  placeOf(edit) {
    const same = this.logged.flatMap((card) => card.boxes).filter((field) => field.original === edit.original_text);
    return (
      same.find((field) => field.card.index === edit.step_index && field.name === edit.field) ??
      (edit.step_index === null ? same.findLast((field) => field.isAction) : undefined)
    );
  }

  get edited() {
    return this.logged.flatMap((card) => card.boxes).filter((field) => field.edited);
  }

  /** The fields that the server's preview speaks of, in its order. */
  get previewed() {
    return [...this.edited, ...this.cards.filter((card) => card.isNew).map((card) => card.boxes[0])];
  }

  get work() {
    const labels = this.logged.map((card) => card.label).filter(Boolean);
    return { version: this.opened.trace.version, edits: this.edited.map((field) => field.edit), labels, steps: this.order.steps };
  }

  render() {
    const { edited, order } = this;
    const { changes } = order;
    for (const [card, change] of changes) card.render(change);
    const total = (unit) => edited.reduce((sum, field) => sum + field.size[unit], 0);
    const sizes = this.opened.scheme.show_edit_distance ? [count(total("words"), "word"), count(total("chars"), "character")] : [];
    const arranged = ["Inserted", "Deleted", "Moved"].flatMap((name) => {
      const n = [...changes.values()].filter((change) => change === name).length;
      return n ? [`${count(n, "step")} ${name.toLowerCase()}`] : [];
    });
    $("totals").textContent = [`${count(edited.length, "field")} edited`, ...sizes, ...arranged].join(" · ");
    $("undo").hidden = !order.history.length;
  }

  select(card) {
    this.current = card;
    for (const each of this.cards) each.node.ariaCurrent = each.entry.ariaCurrent = each === card ? "step" : null;
    $("outline").scrollTop = card.entry.offsetTop - $("outline").clientHeight / 2;
  }

  goTo(card) {
    if (!card) return;
    this.select(card);
    card.node.focus({ preventScroll: true });
    card.node.scrollIntoView({ block: "center" });
    if (card.node.getBoundingClientRect().top < 0) card.node.scrollIntoView();
  }

  step(by) {
    this.goTo(this.cards[this.cards.indexOf(this.current) + by] ?? this.current);
  }

  nextError() {
    const later = this.cards.slice(this.cards.indexOf(this.current) + 1);
    this.goTo([...later, ...this.cards].find((card) => card.isError));
  }
}
