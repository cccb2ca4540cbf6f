"use strict";

document.addEventListener("DOMContentLoaded", () => {
  // After Back, a browser restores checkboxes by position, but new rows may have come first.
  document.getElementById("changelist-form")?.setAttribute("autocomplete", "off");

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
