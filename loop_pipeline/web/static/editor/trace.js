// The trace page: keeps the work in step with its draft, with the server, and with the annotator's other windows.

import { $, api, editorUrl, el, onKeys, showProblem, signIn, traceUrl } from "./common.js";
import { choose } from "./conflict.js";
import { Sheet } from "./sheet.js";
import { Drafts, differences, isEqual, isSame, newId } from "./work.js";

const PREVIEW_PAUSE_MS = 400;
const LOOK_EVERY_MS = 10_000;

const annotator = await signIn();
const traceId = new URLSearchParams(location.search).get("id");
const ask = (path, body) => api(path, { trace_id: traceId, annotator, ...body });
const drafts = new Drafts(annotator, traceId);
const otherWindows = new BroadcastChannel(drafts.prefix);

let sheet, saving, previewTimer;
/** The saved correction that this page goes on from. Its `id` is "" while there is none. */
let base;
/** A correction that was saved elsewhere since. */
let rival = null;
/** The ids of this page's saves that got no answer, and so may or may not have arrived. */
let unanswered = [];

const nothingSaved = (opened) => ({ id: "", version: opened.trace.version, edits: [], labels: [], steps: null });
const isUnsaved = () => !isSame(sheet.work, base);

const pressShown = (id) => $(id).offsetParent && $(id).click();

function say(message, tone = "muted") {
  Object.assign($("status"), { textContent: message, className: tone });
  $("force").hidden = true;
}

/** Says whether the browser had room. */
function keepDraft(isOpen = true) {
  try {
    if (isUnsaved() || unanswered.length) drafts.write({ ...sheet.work, replaces: base.id, ancestor: base, unanswered, isOpen });
    else drafts.remove();
    return true;
  } catch {
    return false;
  }
}

function showState() {
  const kept = keepDraft();
  onbeforeunload = kept ? null : (event) => event.preventDefault();
  $("compare").hidden = !rival;
  if (!kept) say("This browser has no room for a draft. Save before you leave.", "bad");
  else if (rival) say("A different version was saved in another window.", "bad");
  else if (isUnsaved()) say("Not saved yet. Your draft is kept in this browser.");
  else say(base.id ? "Saved" : "", "good");
  return kept;
}

function changed() {
  sheet.render();
  clearTimeout(previewTimer);
  if (!sheet.previewed.some((field) => field.isComposing)) previewTimer = setTimeout(preview, PREVIEW_PAUSE_MS);
  return showState();
}

/** The server judges the edits, with the code that writes the datasets. */
async function preview() {
  const { previewed, work } = sheet;
  if (!previewed.length) return;
  const failed = (error) => previewed.map(() => ({ faults: [], files: [], why: `Not checked. ${error.message}` }));
  const previews = await ask("preview", work).catch(failed);
  const judged = (entry) => entry && [entry.edited_text, entry.same_result, entry.steps];
  const isCurrent = differences(work, sheet.work).every((pair) => !pair.some((each) => each?.field || each?.steps) || isEqual(...pair.map(judged)));
  if (isCurrent) previewed.forEach((field, n) => field.showPreview(previews[n]));
}

/** Take note of what the server holds. A save of this page's own is no rival, even if its answer was lost. */
function reconcile(saved) {
  const isOurs = !saved || saved.id === base.id || unanswered.includes(saved.save_id) || isSame(saved, sheet.work);
  if (isOurs) base = saved ?? nothingSaved(sheet.opened);
  if (unanswered.at(-1) === saved?.save_id) unanswered = [];
  rival = isOurs ? null : saved;
}

async function lookAtServer() {
  const [before, rivalBefore] = [base.id, rival?.id];
  const answer = !saving && (await ask("saved").catch(() => null)); // saving reports an outage
  if (!answer || saving || base.id !== before) return;
  reconcile(answer.saved);
  if (base.id !== before || rival?.id !== rivalBefore) showState();
}

async function chooseWith(theirs, options) {
  const isOfCall = (edit) => sheet.placeOf(edit)?.isAction || sheet.placeOf(edit)?.isResult;
  const chosen = await choose(sheet.work, theirs, { ancestor: theirs.ancestor ?? base, isOfCall, ...options });
  if (chosen) {
    const at = sheet.cards.indexOf(sheet.current);
    sheet = new Sheet(sheet.opened, chosen, changed);
    sheet.goTo(sheet.cards[at] ?? sheet.cards.at(-1));
  }
  return chosen;
}

async function settleWithRival(options) {
  const theirs = rival;
  if (!(await chooseWith(theirs, { title: "Saved in another window", action: "Save these" }))) return showState();
  [base, rival] = [theirs, null];
  changed();
  if ($("problem").hidden) await save(options); // else the annotator must first see the edits that found no place
}

function offerDrafts() {
  const offers = drafts.others().map((draft) => {
    const drop = () => (drafts.remove(draft.key), offerDrafts());
    const compare = async () => {
      if ((await chooseWith(draft, { title: "The draft", action: "Use these" })) && changed() && !draft.isOpen) drop();
      else offerDrafts();
    };
    const when = draft.at ? ` at ${new Date(draft.at).toLocaleString()}` : "";
    const buttons = Object.entries({ "Compare with the draft": compare, "Discard it": drop });
    const notice = `Another window left unsaved work on this trace${when}.`;
    const isNews = differences(sheet.work, draft).length > 0 && differences(base, draft).length > 0;
    return isNews && el("p", { className: "notice" }, notice, buttons.map(([name, onclick]) => el("button", { onclick }, name)));
  });
  $("drafts").replaceChildren(...offers.filter(Boolean));
}

function leave(by) {
  const queue = JSON.parse(sessionStorage.getItem("loop.queue") ?? "[]");
  const next = queue.includes(traceId) && queue[queue.indexOf(traceId) + by];
  location.href = next ? traceUrl(next) : editorUrl;
}

/** What the work lacks before it can be saved. The box at fault gets the focus. */
function missing() {
  const { edited, previewed, work, logged } = sheet;
  const lacks = [
    [edited.find((field) => field.needsReason && !field.reason.value.trim())?.reason, "Give a reason for each edit of a step."],
    [logged.find((card) => card.strayResult)?.strayResult.box, "This result is for a call that is unchanged. Change the call, or reset the result."],
    [previewed.find((field) => field.card.isNew && !field.box.value.trim())?.box, "Write the inserted step, or delete it."],
  ];
  const [box, lack] = lacks.find(([found]) => found) ?? [];
  box?.focus();
  const isUntouched = !edited.length && !work.labels.length && !work.steps;
  return lack ?? (sheet.opened.required && isUntouched && "Edit or mark something first.");
}

async function save({ next = false, withFaults = false } = {}) {
  if ($("conflict").open) return $("apply").click();
  if (saving) return;
  const lack = missing();
  if (lack) return say(lack, "bad");
  saving = true;
  say("Saving…");
  try {
    await preview();
    const faulty = sheet.previewed.find((field) => field.faults.length);
    if (faulty && !withFaults) {
      faulty.box.focus();
      say(`Not saved. ${faulty.label} has a fault.`, "bad");
      return Object.assign($("force"), { hidden: false, onclick: () => save({ next, withFaults: true }) });
    }
    await send();
  } catch (error) {
    const outcome = error.status < 500 ? "Not saved." : "The save is not confirmed.";
    return say(`${outcome} ${error.message} Your typing is kept.`, "bad");
  } finally {
    saving = false;
  }
  showState();
  if (rival) await settleWithRival({ next, withFaults });
  else if (next && !isUnsaved()) leave(1);
}

async function send() {
  const [save_id, replaces] = [newId(), base.id];
  unanswered.push(save_id);
  keepDraft();
  try {
    [base, rival, unanswered] = [await ask("corrections", { ...sheet.work, replaces, save_id }), null, []];
    otherWindows.postMessage("saved");
  } catch (error) {
    if (error.status < 500) unanswered.pop();
    if (error.status !== 409) throw error;
    reconcile((await ask("saved")).saved);
    if (!rival && base.id !== replaces) await send();
  }
}

/** Asks for the outcome of a run that has none. */
function offerLabel({ has_outcome, verdict }) {
  $("unlabelled").hidden = has_outcome;
  $("verdict").textContent = `This run has no outcome. ${verdict ? `Judged a ${verdict.outcome}. ${verdict.reason}` : ""}`;
  for (const [id, reward] of [["was-done", 1], ["was-not-done", 0]]) {
    const recorded = () => ($("verdict").textContent = `Recorded as a ${reward ? "success" : "failure"}.`);
    $(id).onclick = () => ask("outcome", { succeeded: Boolean(reward) }).then(recorded, showProblem);
  }
}

async function start() {
  const draft = drafts.toResume();
  const opened = await ask("open", { version: draft?.version });
  base = opened.saved ?? nothingSaved(opened);
  sheet = new Sheet(opened, draft ?? base, changed);
  if (draft && draft.replaces !== base.id) base = { ...(draft.ancestor ?? nothingSaved(opened)), id: draft.replaces, version: null };
  unanswered = draft?.unanswered ?? [];
  reconcile(opened.saved);
  const isWhole = $("problem").hidden; // edits that found no place stay in their draft
  if (changed() && isWhole && draft && !draft.isOpen) drafts.remove(draft.key);
  offerDrafts();
  offerLabel(opened);
  sessionStorage.setItem("loop.last", traceId);

  $("save").onclick = () => save();
  $("save-next").onclick = () => save({ next: true });
  $("undo").onclick = () => sheet.arrange("undo");
  $("compare").onclick = () => settleWithRival();
  $("cancel").onclick = () => $("conflict").close();
  $("update").onclick = async () => {
    const newest = await ask("open", { version: sheet.opened.newest_version }).catch(showProblem);
    if (!newest) return;
    sheet = new Sheet(newest, sheet.work, changed, sheet.logged.length - 1);
    sheet.goTo(sheet.cards[0]);
    changed();
  };
  onKeys({
    j: () => sheet.step(1),
    k: () => sheet.step(-1),
    x: () => sheet.nextError(),
    e: () => (sheet.current.boxes.find((field) => field.isAction) ?? sheet.current.boxes[0])?.box.focus(),
    f: () => sheet.current.boxes.find((field) => field.form)?.form.toggle(),
    s: () => $("success").querySelector("button")?.focus(),
    o: () => sheet.current.unfold?.click(),
    r: () => sheet.current.toggle("right"),
    w: () => sheet.current.toggle("wrong"),
    i: () => sheet.arrange("insert"),
    d: () => sheet.arrange("delete"),
    "[": () => sheet.arrange("up"),
    "]": () => sheet.arrange("down"),
    z: () => sheet.arrange("undo"),
    a: () => pressShown("force"),
    c: () => (rival ? $("compare") : $("drafts").querySelector("button"))?.click(),
    u: () => pressShown("update"),
    y: () => pressShown("was-done"),
    t: () => pressShown("was-not-done"),
    n: () => leave(1),
    p: () => leave(-1),
    q: () => (location.href = editorUrl),
  });
  document.addEventListener("keydown", (event) => {
    const key = event.key.toLowerCase();
    if (!(event.ctrlKey || event.metaKey) || event.isComposing || !["s", "enter"].includes(key)) return;
    event.preventDefault();
    save({ next: key === "enter" });
  });
  otherWindows.onmessage = onfocus = lookAtServer;
  setInterval(() => document.hidden || lookAtServer(), LOOK_EVERY_MS);
  onpagehide = () => void keepDraft(false);
  onpageshow = (event) => event.persisted && location.reload();
}

if (traceId) start().catch(showProblem);
else location.replace(editorUrl);
