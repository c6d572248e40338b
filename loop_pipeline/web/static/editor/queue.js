import { $, SIGNALS, api, badge, count, el, onKeys, showProblem, signIn, traceUrl } from "./common.js";

const annotator = await signIn();
const form = $("filters");
let page = 0;
let request = 0;
let typing;

function row(item) {
  const status = item.done ? badge(item.n_edits ? count(item.n_edits, "edit") : "No edits", "good") : badge("To do");
  const link = el("a", { href: traceUrl(item.trace_id) }, item.task || "(no task)");
  return el(
    "tr",
    {},
    el("td", {}, link, el("small", { className: "muted" }, item.trace_id, item.helps > 1 && ` · ${count(item.helps, "failed run")} like it`)),
    el("td", {}, item.signals.map((signal) => badge(...SIGNALS[signal])), item.doubt > 0.3 && badge("Judge unsure")),
    el("td", { className: "number" }, String(item.n_steps)),
    el("td", {}, status, item.others > 0 && badge(count(item.others, "other"))),
  );
}

function offer(select, any, options, chosen = select.value) {
  const entries = [["", any], ...Object.entries(options)];
  select.replaceChildren(...entries.map(([value, label]) => el("option", { value }, label)));
  Object.assign(select, { value: Object.hasOwn(options, chosen) ? chosen : "", hidden: entries.length < 2 });
}

async function offerKinds({ kind, cause }) {
  const found = await api(`kinds?${new URLSearchParams({ kind })}`).catch(showProblem);
  if (!found) return;
  offer(form.kind, "Any kind of task", found.kinds, kind);
  offer(form.cause, "Any way of failing", found.causes, cause);
}

async function show(wanted = 0) {
  const filters = { ...Object.fromEntries(new FormData(form)), history: form.elements.history.checked };
  const mine = ++request;
  const queue = await api(`queue?${new URLSearchParams({ ...filters, annotator, page: wanted })}`).catch(showProblem);
  if (!queue || mine !== request) return;
  page = queue.page;
  showProblem(null);
  sessionStorage.setItem("loop.view", JSON.stringify({ ...filters, page }));
  sessionStorage.setItem("loop.queue", JSON.stringify(queue.items.map((item) => item.trace_id)));
  $("rows").replaceChildren(...queue.items.map(row));
  Object.assign($("progress"), { max: queue.total || 1, value: queue.n_done });
  $("done").textContent = `${queue.n_done.toLocaleString("en")} of ${queue.total.toLocaleString("en")} done`;
  $("earlier").hidden = page === 0;
  $("later").hidden = !queue.more;
  $("page-number").textContent = page || queue.more ? `Page ${page + 1}` : "";
  $("scope").hidden = !queue.newest && !filters.history;
  $("newest").textContent = queue.newest ? `This covers the newest ${count(queue.newest, "trace")}.` : "";
  $("empty").hidden = queue.items.length > 0;
  if (queue.total) $("empty").textContent = filters.status === "todo" ? "All done." : "Nothing is done yet.";
  else if (filters.text || filters.signal || filters.kind) $("empty").textContent = "No trace matches.";
  else $("empty").textContent = "No traces yet. Load some with loop ingest, and they show after the next run.";
  $("page").hidden = false;
}

/** A search covers finished traces too, unless the annotator then narrows it. */
async function filterChanged(event) {
  if (event.isComposing) return;
  if (event.target === form.kind) await offerKinds({ kind: form.kind.value, cause: "" });
  const isSearching = Boolean(form.text.value.trim());
  if (isSearching && !wasSearching && form.status.value === "todo") form.status.value = "all";
  if (!isSearching && wasSearching && form.status.value === "all") form.status.value = "todo";
  wasSearching = isSearching;
  clearTimeout(typing);
  typing = setTimeout(show, 150);
}

function move(by) {
  const links = [...$("rows").querySelectorAll("a")];
  links[Math.max(0, links.indexOf(document.activeElement) + by)]?.focus();
}

form.signal.append(...Object.entries(SIGNALS).map(([value, [label]]) => el("option", { value }, label)));
const view = JSON.parse(sessionStorage.getItem("loop.view") ?? "{}");
for (const name of ["text", "signal", "status"]) form[name].value = view[name] ?? form[name].value;
form.elements.history.checked = view.history;
let wasSearching = Boolean(form.text.value.trim());
form.oninput = filterChanged;
form.addEventListener("compositionend", filterChanged);
form.onsubmit = (event) => {
  event.preventDefault();
  clearTimeout(typing);
  show().then(() => move(1));
};
$("earlier").onclick = () => show(page - 1);
$("later").onclick = () => show(page + 1);
onKeys({
  j: () => move(1),
  arrowdown: () => move(1),
  k: () => move(-1),
  arrowup: () => move(-1),
  "/": () => form.text.focus(),
});
addEventListener("pageshow", (event) => event.persisted && show(page));
await offerKinds({ kind: view.kind ?? "", cause: view.cause });
await show(view.page);
const last = traceUrl(sessionStorage.getItem("loop.last"));
[...$("rows").querySelectorAll("a")].find((link) => link.getAttribute("href") === last)?.focus();
