// Steps through the vector accesses of load_tile, and the memory segments that each one touches.

const ELEMENT_TYPES = [
  [1, "fp8 (1 byte)"],
  [2, "fp16 (2 bytes)"],
  [4, "fp32 (4 bytes)"],
];
const typeName = (bytes) => ({ 1: "fp8", 2: "fp16", 4: "fp32" })[bytes];

/** A tile of no dimensions has no layout in memory to show. */
const scalarPython = () => `${toPython(state.encoding)}\nprint(dstr)`;

/** Says why the vectors are as wide as they are. `limit` names whatever else could cap them. */
function explainWidth(distribution, plan, bytes, limit) {
  const { encoding } = distribution;
  const name = nameOf(encoding, plan.factor) ?? "no factor";
  const length = lengthOf(encoding, plan.factor);
  if (!plan.isInRegisters) {
    return `Neighbours in memory differ in ${name}, which is not a register factor, so no lane has a vector to move.`;
  }
  if (plan.width * bytes === WIDEST_ACCESS)
    return `A lane moves at most ${WIDEST_ACCESS} bytes at once.`;
  if (plan.width === length)
    return `A lane holds ${counted(length, "neighbour")} in memory (${name}); a longer ${name} would widen the vector.`;
  return `A lane holds ${length} neighbours in memory (${name}), but ${limit}.`;
}

/** For each element: the lane that moves it in one access of one warp, or -1. */
function lanesOfAccess(distribution, warp, registers) {
  const lanes = new Int32Array(distribution.size).fill(-1);
  for (const lane of range(distribution.count.lane).reverse()) {
    for (const register of registers) lanes[distribution.elementAt(warp, lane, register)] = lane;
  }
  return lanes;
}

function segmentBars(segments, segmentBytes) {
  const percent = (bytes) => `${(100 * bytes) / segmentBytes}%`;
  return [...segments].slice(0, 128).map(([number, pieces], i) => {
    const spans = pieces.toReversed().map(({ lane, start, end }) => {
      const color = CATEGORIES[i % CATEGORIES.length];
      const style = `left:${percent(start)};width:${percent(end - start)};background:${color}`;
      return h(
        "span",
        { style, title: `lane ${lane}` },
        (end - start) * 20 >= segmentBytes && lane,
      );
    });
    return h(
      "div",
      { class: "row" },
      h("span", {}, number * segmentBytes),
      h("div", { class: "bar" }, spans),
    );
  });
}

function windowView() {
  let distribution, plan, addressOf, lanes;
  const isColumnMajor = () => state.order === "column";
  const memory = [
    choiceControl("bytes", "Element", 2, ELEMENT_TYPES),
    choiceControl("order", "Matrix in memory", "row", () =>
      [
        ["row", "row-major"],
        ["column", "column-major"],
      ].slice(0, distribution.lengths.length === 2 ? 2 : 1),
    ),
    numberControl("stride", "Stride, elements", 1024, 1, 1 << 20),
    choiceControl(
      "segment",
      "Segment",
      128,
      DATA.segmentSizes.map((n) => [n, `${n} bytes`]),
    ),
  ];
  const steppers = [
    numberControl("access", "Access", 0, 0, () => plan.count - 1, { stepper: true }),
    numberControl("warp", "Warp", 0, 0, () => distribution.count.warp - 1, { stepper: true }),
  ];
  const heading = h("h2");
  const legend = h("div", { class: "legend" });
  const card = h("div", { id: "window-summary", class: "card answer", "aria-live": "polite" });
  const bars = h("div", { id: "segments", class: "segments" });
  const pointed = h("p", { id: "window-pointed", "aria-live": "polite" });
  const tile = new Grid("window-tile", "The elements of this access", pointAt);
  const lineStride = () =>
    Math.max(state.stride, distribution.lengths.at(isColumnMajor() ? 0 : -1) ?? 1);

  function pointAt(element) {
    tile.mark({});
    const mover =
      lanes[element] < 0 ? "is not in this access" : `is moved by lane ${lanes[element]}`;
    setChildren(
      pointed,
      `${elementName(distribution, element)}, at byte ${addressOf(element)}, ${mover}.`,
    );
  }

  function render(current) {
    distribution = current;
    memory.forEach((control) => control.sync());
    const { bytes, segment } = state;
    const rank = distribution.lengths.length;
    const stride = lineStride();
    const widest = WIDEST_ACCESS / bytes;
    plan = planAccesses(
      distribution,
      isColumnMajor() ? 0 : rank - 1,
      rank > 1 ? gcd(widest, stride) : widest,
    );
    steppers.forEach((control) => control.sync());
    addressOf = (element) => {
      const [row, column] = digitsOf(element, [distribution.rows, distribution.columns]);
      if (rank < 2) return element * bytes;
      return (isColumnMajor() ? column * stride + row : row * stride + column) * bytes;
    };
    const registers = plan.registers(state.access);
    const addresses = range(distribution.count.lane).map((lane) =>
      addressOf(distribution.elementAt(state.warp, lane, registers[0])),
    );
    const segments = segmentsTouched(addresses, plan.width * bytes, segment);
    const used = new Set(addresses).size * plan.width * bytes;
    const fetched = segments.size * segment;
    const places = new Map([...segments.keys()].map((number, i) => [number, i]));
    lanes = lanesOfAccess(distribution, state.warp, registers);

    setChildren(
      heading,
      `${plan.count} ${plan.count > 1 ? "accesses" : "access"} of ${counted(plan.width, "element")} (${counted(plan.width * bytes, "byte")}) per lane`,
    );
    setChildren(
      legend,
      legendOf([[themeColor("blank"), "not in this access"]]),
      h("span", {}, "Colour: segment. Number: lane."),
    );
    setChildren(
      card,
      h("h3", {}, `Access ${state.access} of warp ${state.warp}`),
      paragraph(
        "fills ",
        inRole("register", spellNumbers("register", registers)),
        " and touches ",
        h("b", {}, counted(segments.size, "segment")),
        `: ${used} of their ${fetched} bytes are used (${Math.round((100 * used) / fetched)}%).`,
      ),
      hint(
        explainWidth(
          distribution,
          plan,
          bytes,
          `a vector must divide both that and the stride, ${stride}`,
        ),
      ),
      rank > 1 &&
        stride > state.stride &&
        hint(`The stride is taken as ${stride}, the tile's own length.`),
    );
    setChildren(bars, segmentBars(segments, segment));
    tile.show({
      ...tileShape(distribution),
      color: (element) =>
        lanes[element] < 0
          ? null
          : CATEGORIES[places.get(divide(addressOf(element), segment)) % CATEGORIES.length],
      label: (element) => lanes[element],
    });
    pointAt(tile.cursor);
  }

  function python() {
    const { lengths } = distribution;
    if (!lengths.length) return scalarPython();
    const inner = range(lengths.length).map(
      (x) => product(lengths.slice(x + 1, -1)) * lineStride(),
    );
    const strides = isColumnMajor() ? [1, lineStride()] : [...inner.slice(0, -1), 1];
    const order = (items) => pythonTuple(isColumnMajor() ? items.toReversed() : items);
    const lines = [
      toPython(state.encoding),
      `desc = ck.make_naive_tensor_descriptor(${order(lengths)}, ${order(strides)}, ${plan.width}, 1)`,
    ];
    if (isColumnMajor()) {
      const keep = pythonTuple(
        lengths.toReversed().map((n) => `ck.make_pass_through_transform(${n})`),
      );
      lines.push(
        `desc = ck.transform_tensor_descriptor(desc, ${keep}, ((0,), (1,)), ((1,), (0,)))`,
      );
    }
    const settings = `warp=${state.warp}, access=${state.access}, segment=${state.segment}`;
    const picture = `desc.show(distribution=dstr, dtype=ck.${typeName(state.bytes)}, ${settings})`;
    return [...lines, `print(${picture})`].join("\n");
  }

  const element = [
    heading,
    h(
      "p",
      { class: "lead" },
      "load_tile fills a warp's registers with a series of accesses, in each of which every lane reads one vector. Memory is fetched in whole aligned segments, so wide vectors and well-filled segments make a fast load.",
    ),
    controlRow([...steppers, ...memory]),
    h(
      "div",
      { class: "split" },
      h("div", {}, legend, tile.element, pointed),
      card,
      h(
        "div",
        {},
        h("h3", {}, "Segments touched"),
        hint(
          "Each bar is one segment, after its byte address. Numbers are lanes; grey bytes are fetched but not used.",
        ),
        bars,
      ),
    ),
  ];
  return { id: "window", title: "Window", usesEncoding: true, element, render, python };
}
