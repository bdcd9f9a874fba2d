// Every page works without this file. It adds a shortcut, and keeps the admin pages current.
"use strict";

addEventListener("keydown", (event) => {
  const box = document.querySelector("input[type=search]");
  const isTyping = event.target.closest("input, textarea, select");
  if (box && event.key === "/" && !(isTyping || event.ctrlKey || event.metaKey || event.altKey)) {
    event.preventDefault();
    box.focus();
    box.select();
  }
});

// An element with data-live is replaced by its newer self, and the keyboard keeps its place.
function replaceLiveParts(page) {
  for (const part of document.querySelectorAll("[data-live]")) {
    const newer = page.getElementById(part.id);
    if (!newer || newer.isEqualNode(part) || part.matches(":active")) continue;
    const focused = part.contains(document.activeElement) && document.activeElement;
    const scrolled = [...part.querySelectorAll(".scrolls")].map((one) => one.scrollLeft);
    part.replaceWith(newer);
    newer.querySelectorAll(".scrolls").forEach((one, n) => (one.scrollLeft = scrolled[n]));
    const name = (one) => one.getAttribute("href") ?? one.ariaLabel ?? one.textContent;
    const controls = focused ? [...newer.querySelectorAll("a, button, [tabindex]")] : [];
    controls.find((one) => name(one) === name(focused))?.focus({ preventScroll: true });
  }
}

async function keepCurrent() {
  while (document.querySelector("[data-live]")) {
    const isBusy = document.querySelector("progress");
    await new Promise((resume) => setTimeout(resume, isBusy ? 1000 : 4000));
    if (document.hidden) continue;
    try {
      const response = await fetch(location.href);
      if (response.status >= 400 && response.status < 429) return;
      replaceLiveParts(new DOMParser().parseFromString(await response.text(), "text/html"));
    } catch {
      // The server is restarting: ask again.
    }
  }
}

keepCurrent();
