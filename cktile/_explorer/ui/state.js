// Everything that the user has chosen, and the controls that choose it.

const state = { view: "", encoding: null, pasted: null };
const settings = new Map();
const listeners = [];

function show(patch) {
  Object.assign(state, patch);
  keepingFocus(() => listeners.forEach((listener) => listener()));
}

/** Shows what the user has just done, as a step that Back undoes. */
function change(patch = {}) {
  show(patch);
  steps.record();
}

/** Declares one entry of `state`. `accept(text)` gives its value, or undefined if it is unusable. */
function setting(key, initial, accept) {
  state[key] = initial;
  settings.set(key, { initial, accept });
}

const wholeNumber = (text) => (/^-?\d{1,9}$/.test(text.trim()) ? Number(text) : undefined);
const given = (value) => (typeof value === "function" ? value() : value);

// A control is {element, sync}. `sync` fits its entry of `state` to the present choices, and shows it.

/** `choices` are values or [value, label] pairs, or a function that gives them. */
function choiceControl(key, label, initial, choices) {
  const accept = typeof initial === "number" ? wholeNumber : (text) => text;
  setting(key, initial, accept);
  const select = h("select", { id: key, onchange: () => change({ [key]: accept(select.value) }) });
  const sync = () => {
    const pairs = given(choices).map((each) => (Array.isArray(each) ? each : [each, each]));
    if (!pairs.some(([value]) => value === state[key])) state[key] = pairs[0][0];
    setOptions(select, pairs, state[key]);
  };
  return { element: h("label", {}, label, select), sync };
}

/** `most` may be a function. With `stepper`, buttons go to the previous and the next value. */
function numberControl(key, label, initial, least, most, { stepper = false } = {}) {
  setting(key, initial, wholeNumber);
  const input = h("input", {
    id: key,
    type: "number",
    min: least,
    oninput: () => wholeNumber(input.value) !== undefined && change({ [key]: Number(input.value) }),
    onblur: () => (input.value = state[key]),
  });
  const step = (text, word, by) => {
    const onclick = () =>
      change({ [key]: (state[key] + by + given(most) + 1) % (given(most) + 1) });
    return h("button", { "aria-label": `${word} ${key}`, onclick }, text);
  };
  const caption = h("span", { class: "caption" }, label);
  const sync = () => {
    input.max = given(most);
    if (stepper) setChildren(caption, `${label}, 0 to ${input.max}`);
    state[key] = clamp(state[key], least, given(most));
    if (document.activeElement !== input || Number(input.value) > state[key])
      input.value = state[key];
  };
  const body = stepper
    ? h("span", { class: "stepper" }, step("‹", "Previous", -1), input, step("›", "Next", 1))
    : input;
  return { element: h("label", { for: key }, caption, body), sync };
}

/** Whole numbers typed with commas between. `onEnter` gets them once each is within `limits()`. */
function indexField(id, label, limits, onEnter) {
  const oninput = () => {
    const index = (input.value.match(/-?[\w.]+/g) ?? []).map(wholeNumber);
    const fits = index.length === limits().length && index.every((n, i) => n >= 0 && n < limits()[i]);
    input.setAttribute("aria-invalid", !fits && input.value.trim() !== "");
    if (fits) onEnter(index);
  };
  const input = h("input", { id, class: "index", autocomplete: "off", oninput });
  const caption = h("span", { class: "caption" });
  const set = (index) => {
    setChildren(caption, `${label}, up to ${limits().map((n) => n - 1).join(", ")}`);
    if (document.activeElement === input) return;
    input.value = index.join(", ");
    input.setAttribute("aria-invalid", false);
  };
  return { element: h("label", {}, caption, input), set };
}

/** Says how to pin, or offers to let go. */
function pinControl(id, unpin) {
  const button = h("button", { id, onclick: unpin }, "Unpin");
  const note = hint("Click to pin.");
  const set = (isPinned) => ([button.hidden, note.hidden] = [!isPinned, isPinned]);
  return { element: [button, note], set };
}

const controlRow = (controls) =>
  h(
    "div",
    { class: "controls" },
    controls.map((c) => c.element),
  );
