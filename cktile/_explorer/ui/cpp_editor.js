// The box for pasted C++: it asks for unknown names, and offers a choice among several encodings.

const pasted = { constants: new Map(), choice: 0, isUnread: false };

function resetCppText() {
  Object.assign(pasted, { constants: new Map(), choice: 0, isUnread: false });
  byId("cpp").value = toCpp(state.encoding);
  ["cpp-fault", "cpp-choice", "constants"].forEach((id) => setChildren(byId(id)));
}

function askFor(name) {
  const oninput = ({ target }) => {
    const value = wholeNumber(target.value);
    if (value === undefined) pasted.constants.delete(name);
    else pasted.constants.set(name, value);
    readCppText();
  };
  const label = h("label", {}, name, h("input", { type: "number", oninput }));
  byId("constants").append(Object.assign(label, { constant: name }));
}

function offerChoice(found) {
  const select =
    byId("which") ??
    h("select", {
      id: "which",
      onchange: () => {
        pasted.choice = Number(select.value);
        readCppText();
      },
    });
  const choices = found.map(({ line }, i) => [i, `Number ${i + 1}, on line ${line}`]);
  setOptions(select, choices, pasted.choice);
  if (found.length < 2) setChildren(byId("cpp-choice"));
  else if (!select.isConnected) {
    const label = h("label", { class: "stacked" }, "The text holds several encodings", select);
    setChildren(byId("cpp-choice"), label);
  }
}

function readCppText() {
  let problem = "";
  try {
    const found = readEncodings(byId("cpp").value, pasted.constants);
    pasted.choice = Math.min(pasted.choice, found.length - 1);
    offerChoice(found);
    const { args, names, error, unknown = [] } = found[pasted.choice];
    const asked = [...byId("constants").children].map((label) => label.constant);
    unknown.filter((name) => !asked.includes(name)).forEach(askFor);
    if (error) throw new InputError(error + (unknown.length ? ". Fill in the values below." : ""));
    state.encoding = encodingFromArguments(args, names);
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    problem = error.message;
  }
  pasted.isUnread = Boolean(problem);
  const faults = problem ? [problem] : faultsOf(state.encoding).map((fault) => fault.message);
  setChildren(byId("cpp-fault"), faults[0]);
  change();
}

function mountCppEditor() {
  const box = byId("cpp");
  box.addEventListener("input", () => {
    // A value that was given for another text must not override this one's own definition.
    for (const label of [...byId("constants").children]) {
      const name = label.constant.match(/\w+/)?.[0] ?? "";
      const isDefined = new RegExp(`\\b${name}\\s*=`).test(box.value);
      if (box.value.includes(name) && !isDefined && pasted.constants.has(label.constant)) continue;
      pasted.constants.delete(label.constant);
      label.remove();
    }
    readCppText();
  });
  // A whole encoding replaces the one that the page wrote, wherever the caret is.
  box.addEventListener("paste", ({ clipboardData }) => {
    const isWhole = clipboardData.getData("text").includes(TEMPLATE);
    if (isWhole && box.value === toCpp(state.encoding)) box.select();
  });
}
