// Everything that the user has chosen, the controls that choose it, and its copy in the URL.

const LINK_VERSION = "1";

const state = { view: "", encoding: null };
const settings = new Map();
const listeners = [];

function change(patch = {}) {
  Object.assign(state, patch);
  listeners.forEach((listener) => listener());
  saveLinkSoon();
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

const controlRow = (controls) =>
  h(
    "div",
    { class: "controls" },
    controls.map((c) => c.element),
  );

function link() {
  const fields = new URLSearchParams({ v: LINK_VERSION, view: state.view });
  const args = argumentsOf(state.encoding);
  fields.set(
    "encoding",
    JSON.stringify(args, (_, value) => (Number.isNaN(value) ? 0 : value)),
  );
  fields.set("names", JSON.stringify(state.encoding.names));
  for (const [key, { initial }] of settings) {
    if (state[key] !== initial) fields.set(key, state[key]);
  }
  // Brackets and commas are safe in a fragment, and keep the link short and readable.
  const fragment = fields.toString().replace(/%(5B|5D|2C)/g, (code) => decodeURIComponent(code));
  return `${location.href.split("#")[0]}#${fragment}`;
}

let linkTimer;

/** Browsers limit how often a page may rewrite its address. */
function saveLinkSoon() {
  clearTimeout(linkTimer);
  linkTimer = setTimeout(() => history.replaceState(null, "", link()), 150);
}

/** The state that a link's fragment holds. Throws if it is damaged. */
function readLink(fragment) {
  const fields = new URLSearchParams(fragment.slice(1));
  if ((fields.get("v") ?? LINK_VERSION) !== LINK_VERSION) {
    throw new InputError("it was made by a newer explorer");
  }
  const patch = { view: fields.get("view") ?? "" };
  for (const [key, { initial, accept }] of settings) {
    patch[key] = (fields.has(key) ? accept(fields.get(key)) : undefined) ?? initial;
  }
  if (fields.has("encoding")) {
    const [args, names] = ["encoding", "names"].map((key) => JSON.parse(fields.get(key) ?? "[]"));
    const isEncoding = ARGUMENT_DEPTHS.every((depth, i) => hasDepth(args?.[i], depth));
    if (!isEncoding) throw new InputError("its encoding is not six lists of integers");
    patch.encoding = encodingFromArguments(
      args,
      names.map((list) => list.map(String)),
    );
  }
  return patch;
}
