"use strict";

// After Back, a browser restores checkboxes by position, but new rows may have come first. So the
// ids of the ticked rows are kept in the page's entry in the history instead.
function keepTicks(form) {
  const boxes = [...form.querySelectorAll(".action-select")];
  form.setAttribute("autocomplete", "off");

  const remember = () => {
    const ticked = boxes.filter((box) => box.checked).map((box) => box.value);
    history.replaceState({ ticked }, "");
  };
  form.addEventListener("change", remember);
  form.querySelector(".actions .clear")?.addEventListener("click", () => setTimeout(remember));

  window.addEventListener("pageshow", () => {
    const ticked = history.state?.ticked ?? [];
    for (const box of boxes) {
      if (ticked.includes(box.value) && !box.checked) {
        box.click(); // so that Django counts and highlights the row
      }
    }
  });
}

document.addEventListener("DOMContentLoaded", () => {
  const list = document.getElementById("changelist-form");
  if (list) {
    keepTicks(list);
  }

  // A narrow screen has no row of headings to explain this box.
  const selectAll = document.getElementById("action-toggle");
  if (selectAll) {
    const label = Object.assign(document.createElement("label"), {
      htmlFor: selectAll.id,
      className: "eh-select-all",
      textContent: selectAll.getAttribute("aria-label"),
    });
    selectAll.after(label);
  }
});

// A double click would send a form twice, and show only the answer to the second.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("#content [type=submit]")) {
    event.preventDefault();
  }
});

const openMenu = () => document.querySelector("#eh-filters details[open]");

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && openMenu()) {
    openMenu().querySelector("summary").focus();
    openMenu().open = false;
  }
});

document.addEventListener("click", (event) => {
  if (openMenu() && !event.target.closest("#eh-filters details")) {
    openMenu().open = false;
  }
});
