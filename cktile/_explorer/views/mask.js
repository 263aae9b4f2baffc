// Which tiles of the score matrix an attention kernel skips, masks by element, or takes whole.

const MASK_WINDOWS = {
  Causal: [-1, 0],
  "Sliding window": [255, 0],
  Band: [128, 128],
  None: [-1, -1],
};
const TILE_REMARKS = [
  "It lies outside the range, so its keys are never loaded.",
  "It is computed, and then each score is tested and the hidden ones become -inf.",
  "Every score is visible, so none is tested.",
];

function maskView() {
  let mask;
  const tileSizes = [16, 32, 64, 128, 256];
  const controls = [
    numberControl("queries", "Queries", 1024, 1, 8192),
    numberControl("keys", "Keys", 1024, 1, 8192),
    numberControl("left", "Left (-1: all)", -1, -1, 8192),
    numberControl("right", "Right (-1: all)", 0, -1, 8192),
    choiceControl("corner", "Diagonal meets", "bottom-right", ["bottom-right", "top-left"]),
    choiceControl("height", "Tile rows", 128, tileSizes),
    choiceControl("width", "Tile columns", 64, tileSizes),
  ];
  const heading = h("h2", { id: "mask-verdict" });
  const legend = h("div", { class: "legend" });
  const card = h("div", {
    id: "mask-inspector",
    class: "card answer",
    style: "min-height:128px",
    "aria-live": "polite",
  });
  const tiles = new Grid("mask-tiles", "The tiles", pointAt, { tallest: 560, largestCell: 70 });
  const scores = new Grid("mask-scores", "One tile's scores", () => {}, {
    tallest: 410,
    largestCell: 3,
    zoomable: false,
  });
  const originOf = (cell) =>
    tiles.place(cell).map((n, axis) => n * [state.height, state.width][axis]);

  function pointAt(cell) {
    const { height, width } = state;
    const [top, left] = originOf(cell);
    const kind = mask.tileKind(top, left, height, width);
    const [start, end] = mask.tileRangeAlongX(top, height, width);
    tiles.mark({});
    setChildren(
      card,
      h("h3", {}, `The tile at query ${top}, key ${left}: ${TILE_KINDS[kind]}`),
      paragraph(TILE_REMARKS[kind]),
      hint(
        `get_tile_range_along_x gives (${start}, ${end}): this row of tiles takes ${counted(Math.max(0, (end - start) / width), "step")}.`,
      ),
    );
    const isHidden = (score) =>
      mask.isOutOfBound(top + divide(score, width), left + (score % width));
    scores.largestCell = Math.floor(384 / Math.max(height, width));
    scores.show({
      rows: height,
      columns: width,
      color: (score) => (isHidden(score) ? null : BLUE),
    });
  }

  function render() {
    controls.forEach((control) => control.sync());
    const { queries, keys, height, width } = state;
    mask = new Mask(state.left, state.right, queries, keys, state.corner === "top-left");
    const [rows, columns] = [Math.ceil(queries / height), Math.ceil(keys / width)];
    const kinds = range(rows * columns).map((cell) =>
      mask.tileKind(divide(cell, columns) * height, (cell % columns) * width, height, width),
    );
    const counts = TILE_KINDS.map((_, kind) => kinds.filter((each) => each === kind).length);
    const colors = [null, ORANGE, BLUE];
    setChildren(
      heading,
      `${counted(kinds.length, "tile")}: ${TILE_KINDS.map((name, i) => `${counts[i]} ${name}`).join(", ")}`,
    );
    setChildren(
      legend,
      h("span", {}, "Queries run down, keys across."),
      legendOf(
        TILE_KINDS.map((name, i) => [
          colors[i] ?? themeColor("blank"),
          i ? `${name} (${name[0]})` : name,
        ]),
      ),
    );
    tiles.show({
      rows,
      columns,
      steps: [height, width],
      separate: true,
      aspect: height / width,
      color: (cell) => colors[kinds[cell]],
      label: (cell) => TILE_KINDS[kinds[cell]][0],
    });
    pointAt(tiles.cursor);
  }

  const windows = Object.entries(MASK_WINDOWS).map(([name, [left, right]]) =>
    h("button", { onclick: () => change({ left, right }) }, name),
  );
  const element = [
    heading,
    h(
      "p",
      { class: "lead" },
      "Each query sees the keys from “left” before its diagonal to “right” after it. Flash attention walks the scores a tile at a time: it skips hidden tiles, and tests single scores only in tiles that an edge crosses.",
    ),
    h("div", { class: "controls" }, windows),
    controlRow(controls),
    h(
      "div",
      { class: "split" },
      h("div", {}, legend, tiles.element),
      card,
      h(
        "div",
        {},
        h("h3", {}, "Inside this tile"),
        hint("Blue scores are visible."),
        scores.element,
      ),
    ),
  ];
  const windowArguments = (spell) =>
    [state.left, state.right, state.queries, state.keys, spell(state.corner === "top-left")].join(
      ", ",
    );
  const python = () =>
    `mask = ck.make_generic_attention_mask_from_lr_window(\n    ${windowArguments(pythonBool)}, mask_type=ck.SimplifiedGenericAttentionMask\n)\nprint(mask.show(tile=(${state.height}, ${state.width})))`;
  const cpp = () =>
    `auto mask = make_generic_attention_mask_from_lr_window<SimplifiedGenericAttentionMask<true>>(\n    ${windowArguments(String)});`;
  return { id: "mask", title: "Mask", element, render, python, cpp };
}
