// Two versions of the work side by side, from which the annotator chooses part by part.

import { $, el, placeName, text } from "./common.js";
import { byPlace, isEqual } from "./work.js";

/** The entries of some work, by the part that they belong to. A call and its result are one part. */
function byPart(work, isOfCall) {
  const parts = new Map();
  for (const [place, entry] of [...byPlace(work)].sort(([a], [b]) => a.localeCompare(b))) {
    const part = entry.field && isOfCall(entry) ? `call ${entry.step_index}` : place;
    parts.set(part, [...(parts.get(part) ?? []), entry]);
  }
  return parts;
}

function shown(entry) {
  if (entry.verdict) return text(`Marked ${entry.verdict}${entry.category && `: ${entry.category}`}`);
  if (entry.steps) {
    const lines = entry.steps.map((step) => (step.action ? `${step.action} → ${step.observation}` : placeName(step)));
    return text(lines.join("\n") || "No steps", "scrolls");
  }
  const notes = [entry.same_result && "Its result is the same", entry.reason && `Reason: ${entry.reason}`];
  return [text(entry.edited_text, "scrolls"), ...notes.map((note) => note && text(note, "muted"))];
}

/** Where only one side changed what both began with, that side is chosen to begin with, even if it withdrew an edit. */
function choice(sides, ancestor, titles, name) {
  const [first] = sides.find(Boolean);
  const untouched = first.steps ? "As logged" : first.verdict ? "Not marked" : `Not edited: ${first.original_text}`;
  const options = sides.map((entries, side) =>
    el(
      "label",
      {},
      el("input", { type: "radio", name, value: side, required: true, checked: isEqual(sides[1 - side], ancestor) }),
      el("span", { className: "name" }, titles[side]),
      entries?.flatMap(shown) ?? text(untouched, "muted scrolls"),
    ),
  );
  const place = first.steps ? "Order of the steps" : placeName(first.step_index, first.field);
  return el("fieldset", {}, el("legend", {}, first.verdict ? `${place} mark` : place), options);
}

/** Resolves to the chosen work, or to null if the annotator backs out. Both sides began with `ancestor`. */
export async function choose(mine, theirs, { ancestor, isOfCall, title, action }) {
  const [ours, others, before] = [mine, theirs, ancestor].map((work) => byPart(work, isOfCall));
  const disputed = [...new Set([...ours.keys(), ...others.keys()])].filter((part) => !isEqual(ours.get(part), others.get(part)));
  if (!disputed.length) return mine;
  const dialog = $("conflict");
  const titles = ["This window", title];
  $("choices").replaceChildren(...disputed.map((part) => choice([ours.get(part), others.get(part)], before.get(part), titles, part)));
  $("apply").textContent = action;
  dialog.returnValue = "";
  dialog.showModal();
  (dialog.querySelector("input:invalid") ?? dialog.querySelector("input:checked")).focus();
  await new Promise((resolve) => (dialog.onclose = resolve));
  if (dialog.returnValue !== "apply") return null;
  const answers = new FormData(dialog.querySelector("form"));
  for (const part of disputed) if (answers.get(part) === "1") ours.set(part, others.get(part) ?? []);
  const entries = [...ours.values()].flat();
  const steps = entries.find((entry) => entry.steps)?.steps ?? null;
  return { edits: entries.filter((entry) => entry.field), labels: entries.filter((entry) => entry.verdict), steps };
}
