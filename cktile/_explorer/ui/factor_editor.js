// The table of factors and the owners' rows, with each fault shown beside its cause.

const OWNER_CHOICES = [...ROLES.map((role) => [role, role]), ["", "nobody"]];

function edit(action) {
  action(state.encoding);
  change(setPastedAside());
}

function factorRow(factor, faults) {
  const { encoding } = state;
  const [major, minor] = factor;
  const name = nameOf(encoding, factor);
  const length = lengthOf(encoding, factor);
  const roles = rolesOf(encoding, factor);
  const id = (part) => `${part}-${major}-${minor}`;
  const field = (part, value, store) =>
    h("input", {
      id: id(part),
      class: part,
      value,
      maxlength: 40,
      autocomplete: "off",
      inputmode: part === "length" && "numeric",
      "aria-label": `The ${part} of ${name}`,
      oninput: ({ target }) => edit(() => store(target.value)),
    });
  const owner = h("select", {
    id: id("owner"),
    class: roles[0] ?? "",
    "aria-label": `The owner of ${name}`,
    onchange: () => edit(() => setOwner(encoding, factor, owner.value)),
  });
  const isShared = roles.length > 1;
  const choices = isShared ? [["several", "several"], ...OWNER_CHOICES] : OWNER_CHOICES;
  setOptions(owner, choices, isShared ? "several" : (roles[0] ?? ""));
  const remove = () => edit(() => removeFactor(encoding, factor));
  const own = faults.filter((fault) => fault.factor && sameFactor(fault.factor, factor));
  return h(
    "div",
    { id: id("factor"), class: own.length > 0 && "faulty" },
    h(
      "div",
      { class: "row" },
      h("span", { class: "address", title: "CK's (major, minor) for this factor" }, `(${factor})`),
      field("name", name, (text) => (encoding.names[major][minor] = text)),
      field(
        "length",
        length || "",
        (text) => (encoding.lengths[major][minor] = wholeNumber(text) ?? 0),
      ),
      owner,
      h("button", { class: "quiet", "aria-label": `Remove ${name}`, onclick: remove }, "×"),
    ),
    own.map((fault) => h("p", { class: "fault", role: "alert" }, fault.message)),
  );
}

function dimensionBlock(major, faults) {
  const { encoding } = state;
  const lengths = encoding.lengths[major];
  const axis = axisName(encoding, major);
  const title = major
    ? [h("b", {}, `${axis}: ${product(lengths)}`), ` (X${major - 1})`]
    : [h("b", {}, `copies: ${product(lengths)}`), " (R)"];
  const add = {
    id: `add-${major}`,
    class: "quiet",
    disabled: factorsOf(encoding).length >= MAX_FACTORS,
    "aria-label": `Add a ${axis} factor`,
    onclick: () => edit(() => addFactor(encoding, major)),
  };
  return h(
    "div",
    { class: "dimension" },
    h("div", { class: "row" }, h("span", {}, title), h("button", add, "+ factor")),
    lengths.map((_, minor) => factorRow([major, minor], faults)),
  );
}

function ownerRow(role, faults) {
  const { encoding } = state;
  const factors = factorsOwnedBy(encoding, role);
  const count = product(factors.map((factor) => lengthOf(encoding, factor) ?? 1));
  const chip = (factor, i) => {
    const name = nameOf(encoding, factor);
    if (name === undefined) {
      const onclick = () => edit(() => factors.splice(i, 1));
      return h("button", { class: "faulty", title: "Remove", onclick }, `(${factor}) ×`);
    }
    // The slowest factor goes round to the end.
    const onclick = () =>
      edit(() => factors.splice(i ? i - 1 : factors.length, 0, ...factors.splice(i, 1)));
    const attributes = { id: `order-${factor.join("-")}`, "aria-label": `Move ${name} left` };
    return h("button", { ...attributes, disabled: factors.length < 2, onclick }, name);
  };
  const symbol = { warp: "P0", lane: `P${encoding.ps.length - 1}`, register: "Y" }[role];
  const title = `${counted(count, role)}${role === "warp" && !factors.length ? "" : ` (${symbol})`}`;
  return [
    h("div", { class: "row" }, inRole(role, title), factors.map(chip)),
    faults
      .filter((fault) => fault.role === role)
      .map((fault) => h("p", { class: "fault", role: "alert" }, fault.message)),
  ];
}

function renderFactors(faults) {
  const majors = [...range(state.encoding.lengths.length).slice(1), 0];
  setChildren(
    byId("factors"),
    majors.map((major) => dimensionBlock(major, faults)),
  );
  setChildren(
    byId("owners"),
    ROLES.map((role) => ownerRow(role, faults)),
  );
}
