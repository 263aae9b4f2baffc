// Which lanes of A and B feed a chosen element of C in a warp GEMM.

const GEMM_FIELDS = {
  gemmTarget: "GPU",
  gemmTypes: "A × B",
  gemmShape: "M × N × K",
  gemmVariant: "Variant",
};

/** The warp GEMMs that agree with the first `count` choices. */
const gemmsChosen = (count) =>
  DATA.warpGemms.filter(({ key }) =>
    Object.keys(GEMM_FIELDS)
      .slice(0, count)
      .every((field, i) => key[i] === state[field]),
  );

function explainProducts(gemm, c, element, products) {
  const held = (role) => inRole(role, spellNumbers(role, c.holders(element, role)));
  const groups = new Map();
  for (const term of products) {
    const key = [term.issue, term.a.lane, term.b.lane].join();
    groups.set(key, [...(groups.get(key) ?? []), term]);
  }
  const place = (terms, side) => [
    inRole("lane", `lane ${terms[0][side].lane}`),
    ", ",
    h(
      "span",
      { class: "register" },
      spellNumbers(
        "reg",
        terms.map((term) => term[side].register),
      ),
    ),
  ];
  const rows = [...groups.values()].map((terms) => [
    terms[0].issue,
    spellNumbers(
      "",
      terms.map((term) => term.k),
    ).replace(/^s? /, ""),
    place(terms, "a"),
    place(terms, "b"),
  ]);
  const [row, column] = c.indexOf(element);
  return [
    h("h3", {}, `C[${row}, ${column}] += Σ A[${row}, k] × B[${column}, k]`),
    paragraph("lands in ", held("lane"), ", ", held("register"), ", from:"),
    tableOf(["Issue", "k", "A", "B"], rows),
    gemm.issues > 1 && hint("Issues accumulate in this order, which fixes the rounding."),
  ];
}

function mfmaView() {
  let gemm, operands;
  setting("result", 0, wholeNumber);
  const controls = Object.entries(GEMM_FIELDS).map(([field, label], i) =>
    choiceControl(field, label, DATA.warpGemms[0].key[i], () => [
      ...new Set(gemmsChosen(i).map(({ key }) => key[i])),
    ]),
  );
  const heading = h("h2");
  const legend = h("div", { class: "legend" }, scaleLegend("lane", DATA.waveSize));
  const card = h("div", { id: "mfma-inspector", class: "card", "aria-live": "polite" });
  const moveResult = (axis, value) => {
    const index = operands[2].indexOf(state.result).with(axis, value);
    pointAt(flatten(index, operands[2].lengths));
  };
  const size = { tallest: 470, largestCell: 16, zoomable: false };
  const a = new Grid("mfma-a", "A", (cell) => moveResult(0, a.place(cell)[0]), size);
  const b = new Grid("mfma-b", "B", (cell) => moveResult(1, b.place(cell)[1]), {
    ...size,
    tallest: 150,
  });
  const c = new Grid("mfma-c", "C", pointAt, size);

  function pointAt(element) {
    const [row, column] = operands[2].indexOf(element);
    const ks = range(operands[0].columns);
    state.result = c.cursor = element;
    a.mark({ cells: ks.map((k) => row * a.columns + k), veil: true, showCursor: false });
    b.mark({ cells: ks.map((k) => k * b.columns + column), veil: true, showCursor: false });
    c.mark({});
    setChildren(
      card,
      explainProducts(gemm, operands[2], element, productsFor(gemm, operands, row, column)),
    );
    saveLinkSoon();
  }

  function render() {
    controls.forEach((control) => control.sync());
    [gemm] = gemmsChosen(controls.length);
    operands = gemm.encodings.map((number) => new Distribution(storedEncoding(number)));
    setChildren(heading, `${counted(gemm.issues, "issue")} of ${gemm.instruction}`);
    [a, b, c].forEach((grid, i) => {
      const { rows, columns } = operands[i];
      const lanes = operands[i].firstHolders("lane");
      // B is stored (N, K) and drawn turned, so that its columns stand over C's.
      const isTurned = grid === b;
      const lane = (cell) => lanes[isTurned ? (cell % rows) * columns + divide(cell, rows) : cell];
      const shape = isTurned ? { rows: columns, columns: rows } : { rows, columns };
      grid.show({ ...shape, color: (cell) => colorOf(lane(cell), DATA.waveSize), label: lane });
    });
    pointAt(clamp(state.result, 0, operands[2].size - 1));
  }

  const open = (name, i) => {
    const onclick = () => loadEncoding(storedEncoding(gemm.encodings[i]), { view: "distribution" });
    return h("button", { onclick }, `Explore ${name}`);
  };
  const titled = (title, grid) => h("div", {}, h("h3", {}, title), grid.element);
  const element = [
    heading,
    h(
      "p",
      { class: "lead" },
      "The 64 lanes of a warp multiply two small matrices together: each gives a few elements of A and B, and gets a few of C, mostly made from other lanes' data. Point at an element of C. Numbers are lanes.",
    ),
    controlRow(controls),
    h(
      "div",
      { class: "split" },
      h(
        "div",
        { class: "product" },
        legend,
        titled("B, drawn turned: k down, n across", b),
        titled("A: m down, k across", a),
        titled("C: m down, n across", c),
      ),
      h("div", {}, card, h("div", { class: "row" }, [..."ABC"].map(open))),
    ),
  ];
  const python = () =>
    `warp_gemm = ${gemm.python}\nprint(warp_gemm.show(element=${pythonTuple(operands[2].indexOf(state.result))}))`;
  const cpp = () =>
    operands
      .map(({ encoding }, i) => `using ${"ABC"[i]}WarpDstrEncoding = ${toCpp(encoding)};`)
      .join("\n");
  return { id: "mfma", title: "MFMA", element, render, python, cpp };
}
