// The box of one editable field, with its diff, its reason, and what the edit will become.

import { CallForm } from "./call_form.js";
import { badge, capital, count, el, text } from "./common.js";

const PAUSE_MS = 100;
const KINDS = { sft: "a supervised example", dpo: "a preference pair" };
let idleWorker;

/** Compares two texts off the page's thread. Stopping it ends the thread, since a long rewrite takes seconds. */
function compare(texts, onResult) {
  let worker = idleWorker ?? new Worker("/static/editor/diff.js", { type: "module" });
  idleWorker = null;
  worker.onmessage = ({ data }) => {
    idleWorker?.terminate();
    [idleWorker, worker] = [worker, null];
    onResult(data);
  };
  worker.postMessage(texts);
  return () => worker?.terminate();
}

export class Field {
  size = { words: 0, chars: 0 };
  faults = [];

  /** `page` has the scheme, and hears of each change (`onChange`) and of each new size (`onMeasure`). */
  constructor(card, spec, page) {
    const { scheme } = page;
    Object.assign(this, { card, page, name: spec.name, original: spec.text, isAction: spec.action, isResult: spec.result });
    this.label = card.index === null ? card.title : `${card.title} ${spec.name}`;
    this.box = el("textarea", { value: spec.text, rows: 1, ariaLabel: this.label, spellcheck: !spec.code });
    if (!spec.text) this.box.placeholder = `Add ${card.index === null ? "an answer" : "text"}`;
    this.untouched = this.box.value; // a box turns CRLF into LF
    this.flag = badge("edited", "edited");
    this.counts = el("span", { className: "counts muted" });
    this.reset = el("button", { className: "link", ariaLabel: `Reset ${this.label}` }, "Reset");
    this.diff = text("", "diff");
    this.warning = el("p", { className: "notice bad fault", role: "alert", hidden: true });
    this.use = el("p", { className: "use" });
    this.needsReason = scheme.require_reason_on_edit && card.index !== null && !card.isNew;
    const placeholder = this.needsReason ? "Reason (required)" : "Reason (optional)";
    this.reason = el("input", { className: "reason", placeholder, ariaLabel: `Reason for ${this.label}` });
    this.form = (spec.action || card.index === null) && !card.callsInText && page.tools.length > 0 && new CallForm(this, page.tools, card.call);
    const formButton = this.form && el("button", { className: "link", tabIndex: -1, title: "F", onclick: () => this.form.toggle() }, "Call as a form");
    const name = el("span", { className: "name" }, card.index === null ? "" : (spec.title ?? capital(spec.name)));
    this.changes = el("div", { className: "changes" }, this.diff, this.warning, this.use, !card.isNew && this.reason);
    this.node = el(
      "div",
      { className: `field ${spec.code ? "code" : ""}` },
      el("div", { className: "field-head" }, name, this.flag, this.counts, formButton, this.reset),
      text(spec.text, "original"),
      this.box,
      this.form?.node,
      this.changes,
    );
    const changed = (event) => {
      this.isComposing = Boolean(event.isComposing);
      if (this.isAction && card.sameResult) card.sameResult.checked = false; // it was said of another call
      this.render();
      page.onChange();
    };
    this.type = (typed) => {
      this.box.value = typed;
      changed({});
    };
    this.box.oninput = (event) => {
      if (this.form) this.form.node.hidden = true; // it would write over what is typed
      changed(event);
    };
    this.box.addEventListener("compositionend", changed);
    this.reason.oninput = page.onChange;
    this.reset.onclick = (event) => {
      this.box.value = this.untouched;
      this.reason.value = "";
      this.box.focus();
      this.box.oninput(event);
    };
    this.render();
  }

  get edited() {
    return this.box.value !== this.untouched;
  }

  get edit() {
    const typed = this.box.value.toWellFormed();
    const crlf = this.original.includes("\r\n") && !/(?<!\r)\n/.test(this.original);
    return {
      step_index: this.card.index,
      field: this.name,
      original_text: this.original,
      edited_text: crlf ? typed.replaceAll("\n", "\r\n") : typed,
      reason: this.reason.value.toWellFormed(),
      same_result: Boolean(this.isAction && this.card.sameResult?.checked && !this.card.newResult?.edited),
    };
  }

  fill(edit) {
    this.box.value = edit.edited_text;
    this.reason.value = edit.reason ?? "";
    if (edit.same_result && this.card.sameResult) this.card.sameResult.checked = true;
    this.render();
  }

  /** Runs for each key, so it only sets the comparison going. */
  render() {
    const { edited } = this;
    const { allow_reset, show_diff, show_edit_distance } = this.page.scheme;
    this.node.classList.toggle("is-edited", edited);
    this.flag.hidden = this.changes.hidden = !edited;
    this.reset.hidden = !(edited && allow_reset);
    this.counts.hidden = !(edited && show_edit_distance);
    this.diff.hidden = !show_diff;
    clearTimeout(this.timer);
    this.stopComparing?.();
    if (!edited) {
      this.showComparison({ runs: [], size: { words: 0, chars: 0 } });
      this.showPreview({ faults: [], files: [], why: "" });
    } else if (!this.isComposing && (show_diff || show_edit_distance)) {
      this.timer = setTimeout(() => {
        this.stopComparing = compare([this.original, this.edit.edited_text], (result) => {
          this.showComparison(result);
          this.page.onMeasure();
        });
      }, PAUSE_MS);
    }
  }

  showComparison({ runs, size }) {
    this.size = size;
    this.counts.textContent = `${count(size.words, "word")} · ${count(size.chars, "character")}`;
    const pieces = runs.flatMap(({ same, del, ins }) => [same, del && el("del", {}, del), ins && el("ins", {}, ins)]);
    this.diff.replaceChildren(...pieces.filter(Boolean));
  }

  showPreview({ faults, files, why }) {
    this.faults = faults;
    this.warning.hidden = !faults.length;
    this.warning.textContent = faults.join("\n");
    const kinds = new Set(files.map((file) => KINDS[file.split("/")[1]]));
    const goes = `Goes into ${[...kinds].join(" and ")} (${files.join(", ")}).`;
    Object.assign(this.use, { textContent: files.length ? goes : why, className: `use ${files.length ? "good" : "warn"}` });
  }
}
