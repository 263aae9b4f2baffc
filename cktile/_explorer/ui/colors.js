// The palettes of pictures/colors.py, which arrive in DATA.

const { categories: CATEGORIES, ramp: RAMP, ink: INK, paper: PAPER } = DATA.colors;
const [BLUE, ORANGE, YELLOW, MINT] = CATEGORIES;

const themeColor = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** The colour of one of `count` values: distinct hues for a few, an ordered ramp for many. */
function colorOf(value, count) {
  if (count <= CATEGORIES.length) return CATEGORIES[value];
  return RAMP[Math.round((value * (RAMP.length - 1)) / (count - 1))];
}

const inkOn = (color) => (DATA.colors.dark.includes(color) ? PAPER : INK);

function scaleLegend(noun, count) {
  const shown = Math.min(count, CATEGORIES.length);
  const values = range(shown).map((i) => Math.round((i * (count - 1)) / Math.max(shown - 1, 1)));
  return legendOf(values.map((value) => [colorOf(value, count), `${noun} ${value}`]));
}
