// Builds elements. Strings always become text nodes, so nothing a user types is ever markup.

const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false) element.setAttribute(name, value);
  }
  return setChildren(element, children);
}

function setChildren(element, ...children) {
  const kept = children.flat(Infinity).filter((child) => child !== false && child != null);
  element.replaceChildren(...kept);
  return element;
}

const h = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const paragraph = (...children) => h("p", {}, children);
const hint = (...children) => h("p", { class: "hint" }, children);
const inRole = (role, text) => h("b", { class: role }, text);

const FOCUSABLE = "button:enabled, input, select, textarea, summary, [tabindex='0']";
const focusables = () =>
  [...document.querySelectorAll(FOCUSABLE)].filter((element) => element.checkVisibility());

/** If `redraw` replaces the control in use, the keyboard goes to its successor or its neighbour. */
function keepingFocus(redraw) {
  const old = document.activeElement;
  const place = focusables().indexOf(old);
  redraw();
  const now = focusables();
  if (place < 0 || now.includes(document.activeElement)) return;
  const successor = now.find((element) => old.id && element.id === old.id);
  (successor ?? now[Math.min(place, now.length - 1)]).focus();
  if (successor instanceof HTMLInputElement) {
    successor.value = old.value;
    successor.setSelectionRange(old.selectionStart, old.selectionEnd);
  }
}

/** `choices` are [value, label] pairs. */
function setOptions(select, choices, chosen) {
  const signature = JSON.stringify(choices);
  if (select.signature !== signature) {
    setChildren(
      select,
      choices.map(([value, label]) => h("option", { value }, label)),
    );
    select.signature = signature;
  }
  select.value = chosen;
  return select;
}

function tableOf(headings, rows, chosen = -1) {
  const cells = (tag, row) => row.map((cell) => h(tag, {}, cell));
  const body = rows.map((row, i) => h("tr", { class: i === chosen && "chosen" }, cells("td", row)));
  return h("table", {}, h("tr", {}, cells("th", headings)), body);
}

/** `entries` are [colour, meaning] pairs. */
const legendOf = (entries) =>
  entries.map(([color, text]) => h("span", {}, h("i", { style: `background:${color}` }), text));
