// An annotator's work on a trace is {version, edits, labels, steps}. The browser keeps it as a draft until it is saved.

export const newId = () => crypto.getRandomValues(new Uint32Array(4)).join("-"); // randomUUID needs HTTPS

/** By place, each edit, each mark and the order of the steps, as the server would store them. */
export function byPlace({ edits, labels, steps }) {
  const order = steps?.map((step) => (typeof step === "number" ? step : { action: step.action, observation: step.observation }));
  return new Map([
    ...(order ? [["steps", { steps: order }]] : []),
    ...edits.map(({ step_index, field, original_text, edited_text, reason, same_result = false }) => [
      JSON.stringify([step_index, field]),
      { step_index, field, original_text, edited_text, reason: reason.trim(), same_result },
    ]),
    ...labels.map(({ step_index, verdict, category }) => [JSON.stringify([step_index]), { step_index, verdict, category }]),
  ]);
}

export const isEqual = (one, other) => JSON.stringify(one) === JSON.stringify(other);

/** The places where two pieces of work differ, each as a pair of entries. An untouched side is undefined. */
export function differences(one, other) {
  const sides = [byPlace(one), byPlace(other)];
  const places = new Set(sides.flatMap((side) => [...side.keys()]));
  return [...places].map((place) => sides.map((side) => side.get(place))).filter((pair) => !isEqual(...pair));
}

export const isSame = (one, other) => one.version === other.version && !differences(one, other).length;

/** The drafts of one annotator and trace. Each page writes under a key of its own, so none can erase another's. */
export class Drafts {
  constructor(annotator, traceId) {
    this.prefix = `loop.draft.${JSON.stringify([annotator, traceId])}`;
    this.key = `${this.prefix}.${newId()}`;
  }

  /** Newest first. `isOpen` says that a page may still be writing it. */
  others() {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(this.prefix) && key !== this.key);
    return keys.map((key) => ({ ...JSON.parse(localStorage.getItem(key)), key })).sort((a, b) => b.at - a.at);
  }

  /** The one that this tab had before a reload, or else the newest that no page has open. */
  toResume() {
    const drafts = this.others();
    const before = sessionStorage.getItem(this.prefix);
    return drafts.find((draft) => draft.key === before) ?? drafts.find((draft) => !draft.isOpen);
  }

  /** Throws if the browser has no room. */
  write(draft) {
    localStorage.setItem(this.key, JSON.stringify({ ...draft, at: Date.now() }));
    sessionStorage.setItem(this.prefix, this.key);
  }

  remove(key = this.key) {
    localStorage.removeItem(key);
  }
}
