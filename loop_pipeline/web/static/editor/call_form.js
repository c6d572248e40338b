// A tool call as a form that is made from the tool's schema. The field's text stays the one truth: the form rewrites it.

import { el } from "./common.js";

const isText = (schema) => schema.type === "string" || (!schema.type && schema.format !== "json");

function parsed(typed) {
  const [, name, body] = typed.match(/^\s*([\w.:/-]+)\s*\(([^]*)\)\s*$/) ?? [];
  try {
    return name && { name, arguments: JSON.parse(body.trim() || "{}") };
  } catch {
    return null;
  }
}

/** What is not JSON stays text, and the server then says what is wrong with it. */
function valueOf(typed, schema) {
  try {
    return isText(schema) ? typed : JSON.parse(typed);
  } catch {
    return typed;
  }
}

export class CallForm {
  node = el("fieldset", { className: "call-form", hidden: true });

  /** `logged` is the step's own call, which may be written in a syntax that only the server reads. */
  constructor(field, tools, logged) {
    Object.assign(this, { field, tools, logged });
  }

  toggle() {
    this.node.hidden = !this.node.hidden;
    if (this.node.hidden) return this.field.box.focus();
    this.show(parsed(this.field.box.value) ?? this.logged ?? { name: "", arguments: {} });
    this.node.querySelector("select").focus();
  }

  show(call) {
    const schema = this.tools.find((tool) => tool.name === call.name)?.parameters ?? {};
    const write = () => this.field.type(`${call.name}(${JSON.stringify(call.arguments)})`);
    const names = [...new Set([call.name, ...this.tools.map((tool) => tool.name)])];
    const tool = el("select", {}, names.map((name) => el("option", { value: name }, name || "Choose a tool")));
    tool.onchange = () => {
      const known = this.tools.find((each) => each.name === tool.value)?.parameters?.properties ?? {};
      const kept = Object.entries(call.arguments).filter(([name]) => Object.hasOwn(known, name));
      call = { name: tool.value, arguments: Object.fromEntries(kept) };
      write();
      this.show(call);
      this.node.querySelector("select").focus();
    };
    const shown = { ...Object.fromEntries(Object.entries(call.arguments).map(([name, value]) => [name, typeof value === "string" ? {} : { format: "json" }])), ...schema.properties };
    const rows = Object.entries(shown).map(([name, property]) => {
      const asTyped = (value) => (value === undefined ? "" : typeof value === "string" ? value : JSON.stringify(value));
      const now = asTyped(call.arguments[name]);
      const choices = property.enum ?? (property.type === "boolean" ? [true, false] : null);
      const options = choices && [...new Set(["", now, ...choices.map(asTyped)])].map((value) => el("option", { value }, value));
      const input = options ? el("select", {}, options) : el("textarea", { rows: 1, spellcheck: false });
      input.value = now;
      input.oninput = () => {
        const value = choices?.find((each) => asTyped(each) === input.value) ?? valueOf(input.value, property);
        call = { ...call, arguments: { ...call.arguments, [name]: input.value === "" ? undefined : value } };
        write();
      };
      input.ariaLabel = name;
      const note = [schema.required?.includes(name) && "required", property.description].filter(Boolean).join(" · ");
      return el("label", {}, el("code", {}, name), input, el("small", { className: "muted" }, note));
    });
    tool.ariaLabel = "Tool";
    this.node.replaceChildren(el("label", {}, el("code", {}, "Tool"), tool), ...rows);
  }
}
