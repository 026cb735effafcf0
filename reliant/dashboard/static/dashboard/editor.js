"use strict";
// The JSON editor: line numbers, indenting, formatting, and the server's errors while one types.

const TOKENS = /"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s"{}[\],:]+/g;

// Moves only white space. Parsing and printing would round long numbers and reorder keys.
function formatted(text) {
  let depth = 0;
  const newline = () => "\n" + "  ".repeat(depth);
  const pieces = text.match(TOKENS).map((token) => {
    if (token === "{" || token === "[") return depth++, token + newline();
    if (token === "}" || token === "]") return depth--, newline() + token;
    if (token === ",") return token + newline();
    if (token === ":") return ": ";
    return token[0] === '"' ? token : token.replace(/\s/g, "");
  });
  return pieces.join("");
}

function isJSON(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

// Unlike setting the value, this can be undone.
function type(area, text) {
  area.focus();
  document.execCommand("insertText", false, text);
}

function numberLines(area) {
  const gutter = area.previousElementSibling;
  const errors = area.closest(".field").querySelector(".errors").textContent;
  const faulty = Number(errors.match(/line (\d+) column/)?.[1]);
  const lines = document.createDocumentFragment();
  area.value.split("\n").forEach((_, index) => {
    const className = index + 1 === faulty ? "faulty" : "";
    lines.append(element("div", { textContent: index + 1, className }));
  });
  gutter.replaceChildren(lines);
  gutter.scrollTop = area.scrollTop;
}

for (const area of document.querySelectorAll("textarea[data-json]")) {
  const gutter = element("div", { className: "gutter", ariaHidden: "true" });
  const format = element("button", { type: "button", textContent: "Format" });
  const editor = element("div", { className: "editor" });
  area.replaceWith(editor);
  editor.append(gutter, area, format);

  const refresh = () => {
    numberLines(area);
    format.hidden = area.disabled || !isJSON(area.value);
  };
  refresh();
  area.addEventListener("input", refresh);
  area.addEventListener("scroll", () => (gutter.scrollTop = area.scrollTop));
  format.addEventListener("click", () => {
    area.select();
    type(area, formatted(area.value));
  });
  area.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    const line = area.value.slice(0, area.selectionStart).split("\n").pop();
    event.preventDefault();
    type(area, "\n" + line.match(/^ */)[0] + (/[{[]\s*$/.test(line) ? "  " : ""));
  });
}

const form = document.querySelector("form[data-check]");
let timer;
let asked = 0;

async function check() {
  const mine = ++asked;
  // With its token in a header, the server does not take this for a form that was sent.
  const body = new FormData(form);
  const headers = { "X-CSRFToken": body.get("csrfmiddlewaretoken") };
  body.delete("csrfmiddlewaretoken");
  const response = await fetch(form.dataset.check, { method: "POST", headers, body });
  // After a sign-out or a refusal, saving is what says so.
  if (!response.ok || response.redirected) return;
  const errors = await response.json();
  if (mine !== asked) return;
  for (const field of form.querySelectorAll("[data-field]")) {
    const problems = errors[field.dataset.field] ?? [];
    const lines = problems.map((textContent) => element("p", { textContent }));
    field.querySelector(".errors").replaceChildren(...lines);
    form.elements[field.dataset.field].ariaInvalid = String(problems.length > 0);
  }
  form.querySelectorAll("textarea[data-json]").forEach(numberLines);
}

form?.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(check, 400);
});
