"use strict";
// Conveniences only: every page works without them.

for (const form of document.querySelectorAll("[data-autosubmit]")) {
  form.addEventListener("change", () => form.requestSubmit());
  form.addEventListener("formdata", ({ formData }) => {
    for (const [name, value] of [...formData]) if (!value) formData.delete(name);
  });
}

for (const form of document.querySelectorAll("[data-selection]")) {
  const boxes = [...form.querySelectorAll("[name=_selected_action]")];
  form.addEventListener("change", ({ target }) => {
    const everyPage = form.elements.select_across;
    if (target.id === "action-toggle" || (target === everyPage && target.checked)) {
      for (const box of boxes) box.checked = target.checked;
    }
    const count = boxes.filter((box) => box.checked).length;
    if (everyPage && count < boxes.length) everyPage.checked = false;
    form.querySelector("[data-selected]").textContent = `${count} selected`;
  });
}

for (const form of document.querySelectorAll("[data-busy]")) {
  const button = form.querySelector("button");
  const label = button.textContent;
  const show = (busy) => {
    button.disabled = busy;
    button.textContent = busy ? form.dataset.busy : label;
  };
  form.addEventListener("submit", () => show(true));
  window.addEventListener("pageshow", () => show(false));
}

// Leaving a page asks first while one of its forms has edits that are not saved.
for (const form of document.querySelectorAll("form[data-check], form:has([name^=shown-])")) {
  const content = () => String(new URLSearchParams(new FormData(form)));
  // A form that came back with errors has not been saved.
  const saved = document.querySelector("[role=alert]") ? null : content();
  let sending = false;
  form.addEventListener("submit", () => (sending = true));
  form.addEventListener("input", () => (sending = false));
  window.addEventListener("beforeunload", (event) => {
    if (!sending && content() !== saved) event.preventDefault();
  });
}

for (const button of document.querySelectorAll("[data-copy]")) {
  button.addEventListener("click", async () => {
    const source = document.getElementById(button.dataset.copy);
    getSelection().selectAllChildren(source);
    // Browsers offer the clipboard only over HTTPS and on localhost.
    await navigator.clipboard?.writeText(source.textContent);
    button.textContent = navigator.clipboard ? "Copied" : "Selected";
  });
}
