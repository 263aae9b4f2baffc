// The state's copy in the address, which is what Reload, Back and "Copy link" go by.

const LINK_VERSION = "1";
const SAVE_DELAY = 150; // ms. Browsers limit how often a page may rewrite its address.
const STEP_GAP = 1000; // ms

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
  if (state.pasted) {
    const { text, answers, ...rest } = state.pasted;
    fields.set("reading", JSON.stringify({ ...rest, answers: [...answers] }));
    fields.set("cpp", text);
  }
  // Brackets and commas are safe in a fragment, and keep the link short and readable.
  const fragment = fields.toString().replace(/%(5B|5D|2C)/g, (code) => decodeURIComponent(code));
  return `${location.href.split("#")[0]}#${fragment}`;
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
    if (!isEncoding(args)) throw new InputError("its encoding is not six lists of integers");
    patch.encoding = encodingFromArguments(
      args,
      names.map((list) => list.map(String)),
    );
    patch.pasted = null;
  }
  if (fields.has("cpp")) {
    patch.pasted = pastedText(fields.get("cpp"), JSON.parse(fields.get("reading") ?? "{}"));
  }
  return patch;
}

/** Makes each action one step of the browser's history. A run of keystrokes is one action. */
const steps = {
  unsaved: null,
  last: {},

  record() {
    const address = link();
    const [control, time] = [document.activeElement, performance.now()];
    const isTyped = ["input", "keydown"].includes(window.event?.type) && !window.event.isAStep;
    const continues = isTyped && control === this.last.control && time - this.last.time < STEP_GAP;
    this.last = isTyped ? { control, time } : {};
    if (continues) {
      if (this.unsaved === null) setTimeout(() => this.flush(), SAVE_DELAY);
      this.unsaved = address;
      return;
    }
    this.flush();
    if (new URL(address).href !== location.href) history.pushState(null, "", address);
  },

  flush() {
    if (this.unsaved !== null) history.replaceState(null, "", this.unsaved);
    this.unsaved = null;
  },

  /** The browser has moved to another step, which nothing of the last one may overwrite. */
  forget() {
    Object.assign(this, { unsaved: null, last: {} });
  },
};
