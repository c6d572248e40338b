// A card for each step: its fields, its result, its mark, and the buttons that move it.

import { badge, capital, el, placeName, text } from "./common.js";
import { Field } from "./field.js";

const LONG_RESULT = /^(.*\n){6}|^[^]{600}/;

export const said = (who, content) =>
  content && el("div", { className: "said" }, el("b", {}, who), text(content, "scrolls"));

/** What the server would say of an inserted step, whose fields begin empty. */
export const NEW_STEP = {
  kind: "call",
  fields: [
    { name: "action", text: "", editable: true, action: true, code: true, title: "A call, or a reply to the user" },
    { name: "observation", text: "", editable: true, code: true, title: "Its result, or the user's answer" },
  ],
};

export class Card {
  verdict = null;
  boxes = [];

  constructor(spec, page) {
    Object.assign(this, { page, index: spec.index, kind: spec.kind, isError: spec.is_error, isNew: spec === NEW_STEP });
    Object.assign(this, { call: spec.call, callsInText: spec.calls_in_text });
    const title = (this.title = this.isNew ? "New step" : placeName(spec.index));
    const fields = spec.fields.map((field) => {
      if (!field.editable) {
        const name = spec.index !== null && el("span", { className: "name" }, capital(field.name));
        return el("div", { className: "fixed" }, name, text(field.text, "original"));
      }
      this.boxes.push(new Field(this, field, page));
      return this.boxes.at(-1).node;
    });
    const what = spec.call?.name ?? { reply: "Reply", call: "Tool call" }[spec.kind] ?? "";
    this.buttons = Object.fromEntries(
      ["right", "wrong"].map((verdict) => [
        verdict,
        el("button", { className: `verdict ${verdict}`, onclick: () => this.toggle(verdict) }, capital(verdict)),
      ]),
    );
    const options = ["", ...page.categories].map((value) => el("option", { value }, value || "What went wrong?"));
    this.category = el("select", { ariaLabel: `Error category of ${title}`, onchange: page.onChange }, options);
    const head = [
      el("h2", {}, title),
      el("span", { className: "muted what" }, what),
      spec.is_error && badge("Tool error", "bad"),
      spec.regenerated && badge("Regenerated", "warn"),
      (this.change = badge("", "change")),
      !this.isNew && el("span", { className: "marks" }, this.category, Object.values(this.buttons)),
    ];
    const result = spec.result != null && this.resultOf(spec);
    const parts = [el("header", {}, head), fields, result, page.arrange && this.arrangers()];
    this.node = el("section", { className: `card step ${this.isNew ? "new" : ""}`, ariaLabel: title, tabIndex: -1 }, ...parts);
    this.after = [said("System", spec.system), said("User", spec.user_reply)].filter(Boolean);
    const gist = spec.call?.name ?? (spec.fields.find((field) => field.action)?.text.slice(0, 60) || title);
    const number = el("span", { className: "number" }, this.isNew ? "+" : String(spec.index ?? "↳"));
    this.entry = el("button", { className: `entry ${spec.kind}`, tabIndex: -1 }, number, el("span", { className: "gist" }, gist));
  }

  /** Each has a key, so Tab passes them by. */
  arrangers() {
    const button = (name, change) => el("button", { className: "link", tabIndex: -1, onclick: () => this.page.arrange(change, this) }, name);
    const own = this.index !== null && [button("Move up", "up"), button("Move down", "down"), (this.remover = button("Delete", "delete"))];
    return el("footer", {}, button("Insert a step before", "insert"), own);
  }

  resultOf(spec) {
    const body = text(spec.result, `result ${spec.is_error ? "failed" : ""}`);
    if (LONG_RESULT.test(spec.result)) {
      const fold = () => (this.unfold.textContent = body.classList.toggle("scrolls") ? "Show all" : "Show less");
      this.unfold = el("button", { className: "link", onclick: fold });
      fold();
    }
    this.result = el("div", { className: "fixed" }, el("span", { className: "name" }, "Result", this.unfold), body);
    if (spec.result_field) {
      const title = "Result of the corrected call: give it to keep the edits that follow";
      this.newResult = new Field(this, { name: spec.result_field, text: spec.result, result: true, code: true, title }, this.page);
      this.newResult.node.classList.add("new-result");
      this.boxes.push(this.newResult);
    }
    this.sameResult = el("input", { type: "checkbox", onchange: this.page.onChange });
    this.confirm = el("label", { className: "confirm" }, this.sameResult, " The corrected call has this same result");
    return [this.result, this.newResult?.node, this.confirm];
  }

  get callChanged() {
    return this.boxes.some((field) => field.isAction && field.edited);
  }

  /** A result that was typed for a call which is now unchanged. It stays in view until the annotator resets it. */
  get strayResult() {
    return this.newResult?.edited && !this.callChanged ? this.newResult : null;
  }

  /** Its item in the order of the steps. */
  get place() {
    const [action, observation] = this.boxes.map((field) => field.edit.edited_text);
    return this.isNew ? { action, observation } : this.index;
  }

  get label() {
    const category = this.verdict === "wrong" ? this.category.value : "";
    return this.verdict && { step_index: this.index, verdict: this.verdict, category };
  }

  mark({ verdict, category }) {
    this.verdict = verdict;
    if (![...this.category.options].some((option) => option.value === category)) {
      this.category.append(el("option", { value: category }, category));
    }
    this.category.value = category;
  }

  toggle(verdict) {
    if (this.isNew) return;
    this.verdict = this.verdict === verdict ? null : verdict;
    this.page.onChange();
  }

  /** `change` is "Inserted", "Deleted", "Moved" or "". */
  render(change) {
    for (const [verdict, button] of Object.entries(this.buttons)) button.ariaPressed = this.verdict === verdict;
    this.category.hidden = this.verdict !== "wrong";
    if (this.result) {
      this.result.hidden = Boolean(this.newResult) && (this.callChanged || this.newResult.edited);
      if (this.newResult) this.newResult.node.hidden = !this.result.hidden;
      this.confirm.hidden = !this.callChanged || Boolean(this.newResult?.edited);
    }
    Object.assign(this.change, { textContent: change, hidden: !change });
    for (const node of [this.node, this.entry, ...this.after]) node.dataset.change = change;
    if (this.remover) this.remover.textContent = change === "Deleted" ? "Restore" : "Delete";
    const edited = change || this.boxes.some((field) => field.edited);
    this.entry.dataset.state = edited ? "edited" : (this.verdict ?? (this.isError ? "error" : ""));
    this.entry.title = this.entry.dataset.state;
  }
}
