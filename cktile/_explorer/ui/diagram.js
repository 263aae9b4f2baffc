// The diagram that links P and Y to R and H, and those to X, with one element's digits filled in.

const SLOT = 68;
const BOX = { height: 38, gap: 6 };
const LEVELS = [2, 96, 164];

function diagramBox(centre, level, width, kind, title, value, aside = "") {
  const y = LEVELS[level];
  const most = Math.floor(width / 7);
  const short = (text) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
  return svg(
    "g",
    { class: kind },
    svg("title", {}, `${title}: ${value}`),
    svg("rect", { x: centre - width / 2, y, width, height: BOX.height, rx: 6 }),
    svg("text", { x: centre, y: y + 15 }, short(title)),
    svg(
      "text",
      { x: centre, y: y + 31, class: "value" },
      short(String(value)),
      svg("tspan", {}, aside),
    ),
  );
}

function diagramLink(from, to, level, kind) {
  const [top, bottom] = [LEVELS[level] + BOX.height, LEVELS[level + 1]];
  const middle = (top + bottom) / 2;
  return svg("path", {
    class: kind,
    d: `M${from} ${top}C${from} ${middle} ${to} ${middle} ${to} ${bottom}`,
  });
}

function drawDiagram(distribution, element) {
  const { encoding } = distribution;
  const factors = factorsOf(encoding);
  const digit = (factor) => distribution.digitAt(element, factor);
  const owners = [
    ...encoding.ps.map((owned, p) => {
      const role = p === encoding.ps.length - 1 ? "lane" : "warp";
      const holders = distribution.holders(element, role);
      const value = holders.length > 2 ? `${holders[0]}, ${holders[1]}, …` : holders.join(", ");
      return { role, owned, title: `P${p} ${role}`, value };
    }),
    ...encoding.ys.map((factor, y) => ({
      role: "register",
      owned: [factor],
      title: `Y${y}`,
      value: digit(factor),
    })),
  ];
  const width = SLOT * Math.max(factors.length, owners.length, 5);
  const centre = (i, count) => (width * (i + 0.5)) / count;
  const centreOf = (factor) =>
    centre(
      factors.findIndex((other) => sameFactor(factor, other)),
      factors.length,
    );
  const parts = owners.map(({ role, owned, title, value }, i) => {
    const x = centre(i, owners.length);
    const fan = (n) => x + (n - (owned.length - 1) / 2) * Math.min(14, 50 / owned.length);
    const links = owned.map((factor, n) => diagramLink(fan(n), centreOf(factor), 0, role));
    return [links, diagramBox(x, 0, SLOT - BOX.gap, role, title, value)];
  });
  for (const factor of factors) {
    const kind = `${rolesOf(encoding, factor)[0] ?? "axis"} ${factor[0] ? "" : "copy"}`;
    const value = digit(factor) ?? "any";
    const [title, length] = [nameOf(encoding, factor), ` [${lengthOf(encoding, factor)}]`];
    parts.push(diagramBox(centreOf(factor), 1, SLOT - BOX.gap, kind, title, value, length));
  }
  distribution.indexOf(element).forEach((value, x) => {
    const centres = factors.filter(([major]) => major === x + 1).map(centreOf);
    if (!centres.length) return;
    const middle = sum(centres) / centres.length;
    const title = `X${x} ${axisName(encoding, x + 1)}`;
    parts.push(centres.map((from) => diagramLink(from, middle, 1, "axis")));
    parts.push(diagramBox(middle, 2, centres.length > 1 ? 100 : SLOT - 2, "axis", title, value));
  });
  const height = LEVELS[2] + BOX.height + 2;
  const style = `min-width:${width * 0.72}px;max-width:${width * 1.15}px`;
  const label =
    "How the warp, lane and registers split into factors, and those join into coordinates";
  return svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, style, role: "img", "aria-label": label },
    parts,
  );
}
