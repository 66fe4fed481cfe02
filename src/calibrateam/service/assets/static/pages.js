"use strict";
// Every page works without this. It adds the keys, the search among many classes, and signing in by a link.

const signIn = document.getElementById("sign-in");
const ballot = document.getElementById("ballot");

function signInByLink() {
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  if (!key) return;
  history.replaceState(null, "", location.pathname);
  signIn.elements.key.value = key;
  signIn.submit();
}

function takeKeys() {
  const keyed = new Map([...ballot.querySelectorAll("[aria-keyshortcuts]")].map((each) => [each.getAttribute("aria-keyshortcuts"), each]));
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.type === "search") return;
    const control = keyed.get(event.key.toLowerCase());
    if (!control) return;
    event.preventDefault();
    // A key that is held down would go on to answer items that nobody has seen.
    if (!event.repeat) control.type === "search" ? control.focus() : control.click();
  });
  // So would the second half of a double click, where the next item has come by then.
  ballot.addEventListener("click", (event) => event.detail > 1 && event.target.closest("button") && event.preventDefault(), true);
  let isSent = false;
  ballot.addEventListener("submit", (event) => {
    if (isSent || event.submitter.hidden) event.preventDefault();
    else isSent = true;
  });
  addEventListener("pageshow", (event) => event.persisted && location.reload());
}

// The class and the confidence may come in either order, and the second sends the vote.
function awaitConfidence(levels) {
  let chosen;
  ballot.querySelector("#classes").addEventListener("click", (event) => {
    const button = event.target.closest("button");
    if (!button || event.defaultPrevented || ballot.elements.confidence.value) return;
    event.preventDefault();
    chosen?.classList.remove("chosen");
    (chosen = button).classList.add("chosen");
    levels.classList.add("wanted");
    document.activeElement.blur();
    levels.scrollIntoView({ block: "nearest" });
  });
  levels.addEventListener("change", () => chosen && ballot.requestSubmit(chosen));
}

function findClasses(search) {
  const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").replace(/[\s_]+/g, " ").trim().toLowerCase();
  const list = ballot.querySelector("#classes");
  const all = [...list.children].map((button) => ({ button, name: plain(button.value) }));
  let [found, place] = [[], -1];
  const mark = (next) => {
    list.querySelector(".marked")?.classList.remove("marked");
    found[(place = next)]?.button.classList.add("marked");
    if (next >= 0 && found.length) list.scrollTop = found[next].button.offsetTop - list.clientHeight / 3;
  };
  const filter = () => {
    const query = plain(search.value);
    const rank = ({ button, name }) => (button.value === search.value ? 0 : name === query ? 1 : name.startsWith(query) ? 2 : 3);
    found = all.filter(({ name }) => name.includes(query)).sort((a, b) => rank(a) - rank(b));
    list.replaceChildren(...found.map(({ button }) => button));
    mark(query ? 0 : -1);
  };
  search.addEventListener("input", filter);
  search.addEventListener("keydown", (event) => {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing) return;
    if (move) mark(Math.max(0, Math.min(found.length - 1, place + move)));
    else if (event.key === "Enter") found[place]?.button.click();
    else if (event.key === "Escape") search.blur();
    else return;
    event.preventDefault();
  });
  found = all;
  ballot.querySelector("#finder").hidden = false;
  if (matchMedia("(hover: hover)").matches) search.focus({ preventScroll: true });
}

if (signIn) {
  addEventListener("hashchange", signInByLink);
  signInByLink();
}
if (ballot) {
  takeKeys();
  if (ballot.elements.confidence?.length) awaitConfidence(ballot.querySelector("#sureness"));
  if (ballot.elements.search) findClasses(ballot.elements.search);
}
// A form's answer may be this page. Reloading it must not send the form again, which would replace a new key.
if (document.body.classList.contains("operation")) history.replaceState(null, "", "operation");
document.documentElement.classList.add("scripted");
