// What the queue and the trace page share. Text reaches the page through `el` alone, so it is never read as HTML.

export const SIGNALS = {
  negative: ["Negative feedback", "bad"],
  regenerated: ["Regenerated", "warn"],
  tool_error: ["Tool error", "warn"],
  reward_0: ["Low reward", "bad"],
  no_outcome: ["No outcome", "warn"],
};

export const $ = (id) => document.getElementById(id);
export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
export const badge = (text, tone = "") => el("span", { className: `badge ${tone}` }, text);
export const text = (content, className = "") => el("div", { className: `text ${className}` }, content);
export const capital = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
export const placeName = (step, field = "") => (step === null ? "Final answer" : `Step ${step} ${field}`.trim());
export const editorUrl = `${document.body.dataset.root}/editor`;
export const traceUrl = (id) => `${editorUrl}/trace?${new URLSearchParams({ id })}`;

export function el(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

/** GET the path, or POST the body to it. A failure throws an Error with a readable message, and `status` if known. */
export async function api(path, body) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`${editorUrl}/api/${path}`, { ...post, signal: AbortSignal.timeout(30_000) }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  const data = await response.json().catch(() => null);
  if (response.ok && data) return data;
  const message = [data?.detail, data?.error].find((text) => typeof text === "string");
  throw Object.assign(new Error(message ?? `The server answered ${response.status}.`), { status: response.status });
}

export function showProblem(error) {
  $("problem").hidden = !error;
  $("problem").textContent = error?.message ?? "";
}

/** Resolves to the annotator's name, and asks for it the first time. Each tab keeps the name that it began with. */
export async function signIn() {
  let name = sessionStorage.getItem("loop.annotator") ?? localStorage.getItem("loop.annotator");
  if (!name) {
    $("sign-in").hidden = false;
    $("name").focus();
    await new Promise((resolve) => ($("sign-in").onsubmit = (event) => resolve(event.preventDefault())));
    name = $("name").value.trim();
    $("name").blur();
    $("sign-in").hidden = true;
    localStorage.setItem("loop.annotator", name);
  }
  sessionStorage.setItem("loop.annotator", name);
  $("annotator").textContent = name;
  $("annotator").onclick = () => {
    sessionStorage.setItem("loop.annotator", "");
    location.reload();
  };
  return name;
}

/** Single keys, which are left alone in a box or a dialog. Escape leaves the box, unless it is meant for the IME. */
export function onKeys(actions) {
  document.addEventListener("keydown", (event) => {
    const isBracket = "[]".includes(event.key) && event.altKey; // many layouts type these with Alt or AltGr
    if (((event.ctrlKey || event.metaKey || event.altKey) && !isBracket) || event.isComposing) return;
    if (document.querySelector("dialog[open]")) return;
    if (event.target.matches("input:not([type=checkbox]), textarea, select")) {
      if (event.key !== "Escape") return;
      event.preventDefault(); // or a search box would be emptied
      event.target.blur();
      event.target.closest(".step")?.focus({ preventScroll: true });
      return;
    }
    const action = actions[event.key.toLowerCase()];
    if (action) {
      event.preventDefault();
      action();
    }
  });
}
