// Every page works without this file. It adds keys and pasting, and keeps the admin pages current.
"use strict";

const searchBox = () => document.querySelector(".search [name=q]");
const servedBox = searchBox();

addEventListener("keydown", (event) => {
  const box = searchBox();
  const isTyping = event.target.closest("input, textarea, select");
  if (box && event.key === "/" && !(isTyping || event.ctrlKey || event.metaKey || event.altKey)) {
    event.preventDefault();
    box.focus();
    box.select();
  }
  const isEnter = event.key === "Enter" && !(event.shiftKey || event.isComposing);
  if (isEnter && event.target === box && box.matches("textarea")) {
    event.preventDefault();
    box.form.requestSubmit();
  }
});

// An input drops line breaks, which mark a query as pasted text. A text area takes its place.
servedBox?.addEventListener("paste", (event) => {
  const pasted = event.clipboardData.getData("text");
  if (servedBox.matches("textarea") || !pasted.trim().includes("\n")) return;
  event.preventDefault();
  const { name, value, ariaLabel, selectionStart, selectionEnd } = servedBox;
  const area = document.createElement("textarea");
  Object.assign(area, { name, value, ariaLabel, rows: 3, spellcheck: false });
  servedBox.replaceWith(area);
  area.focus();
  area.setRangeText(pasted, selectionStart, selectionEnd, "end");
});

// Back may bring a page as it was left, with the next query in its box.
addEventListener("pageshow", (event) => {
  if (!event.persisted || !servedBox) return;
  searchBox().replaceWith(servedBox);
  servedBox.form.reset();
});

// A server never learns a page's anchor, so the way through logging in has to carry it.
const withAnchor = (path) => (location.hash ? path.split("#")[0] + location.hash : path);
document.querySelector("a.login")?.addEventListener("click", (event) => {
  event.currentTarget.hash = location.hash;
});
const returnPath = document.querySelector("input[name=then]");
if (returnPath?.value) returnPath.value = withAnchor(returnPath.value);

// A histogram is one stop of Tab, and the arrow keys move along its bars.
for (const histogram of document.querySelectorAll(".histogram")) {
  const bars = [...histogram.querySelectorAll("li a")];
  const stopAt = (bar) => bars.forEach((one) => (one.tabIndex = one === bar ? 0 : -1));
  stopAt(bars[0]);
  histogram.querySelector(".skip").remove();
  histogram.addEventListener("focusin", (event) => stopAt(event.target));
  histogram.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step && !(event.altKey || event.metaKey)) bars[bars.indexOf(event.target) + step]?.focus();
  });
}

// An element with data-live is replaced by its newer self, and the keyboard keeps its place.
function replaceLiveParts(page) {
  for (const part of document.querySelectorAll("[data-live]")) {
    const newer = page.getElementById(part.id);
    // The step has ended, or the task is gone: the page is another one now.
    if (!newer) return location.reload();
    if (newer.isEqualNode(part) || part.matches(":active")) continue;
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
    const response = await fetch(location.href).catch(() => null);
    const text = await response?.text().catch(() => "");
    const page = new DOMParser().parseFromString(text ?? "", "text/html");
    // These pass, so the page and what was typed in it stay. But a job's failure is its outcome.
    const isPassing = response?.status >= 429 && !document.getElementById("job");
    const isStale = !page.querySelector("main#main") || response.status === 401 || isPassing;
    document.getElementById("stale").hidden = !isStale;
    if (!isStale) replaceLiveParts(page);
  }
}

// Back may bring a live page as it was left.
addEventListener("pageshow", (event) => {
  if (event.persisted && document.querySelector("[data-live]")) location.reload();
});

// The second click of a double click sends nothing.
addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form[method=post] button")) event.preventDefault();
});

keepCurrent();
