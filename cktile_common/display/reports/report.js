// Reads out the element under the pointer, or the one that the arrow keys have reached.
// data-values holds float64s, then a mask byte for each.
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

for (const image of document.querySelectorAll("img[data-values]")) {
  let bytes;
  let [row, column] = [0, 0];

  function moveTo(wantedRow, wantedColumn) {
    bytes ??= Uint8Array.from(atob(image.dataset.values), (each) => each.charCodeAt(0));
    const { naturalWidth: width, naturalHeight: height } = image;
    const within = (place, count) => Math.min(Math.max(Math.floor(place), 0), count - 1);
    [row, column] = [within(wantedRow, height), within(wantedColumn, width)];
    const at = row * width + column;
    const number = new DataView(bytes.buffer).getFloat64(8 * at, true);
    const exact = Number.isInteger(number) ? number : Number(number.toPrecision(9));
    const value = bytes[8 * width * height + at] ? image.dataset.blank : exact;
    const [top, left] = image.dataset.origin.split(" ").map(Number);
    const output = image.closest("figure").querySelector("output");
    output.value = `[${top + row}, ${left + column}] = ${value}`;
    Object.assign(image.nextElementSibling.style, {
      top: `${(100 * row) / height}%`,
      left: `${(100 * column) / width}%`,
      height: `${100 / height}%`,
      width: `${100 / width}%`,
    });
  }

  image.addEventListener("focus", () => moveTo(row, column));
  image.addEventListener("pointermove", ({ offsetX, offsetY }) =>
    moveTo(
      (offsetY / image.clientHeight) * image.naturalHeight,
      (offsetX / image.clientWidth) * image.naturalWidth,
    ),
  );
  image.addEventListener("keydown", (event) => {
    if (!(event.key in ARROWS)) return;
    event.preventDefault();
    const [down, right] = ARROWS[event.key].map((step) => step * (event.shiftKey ? 8 : 1));
    moveTo(row + down, column + right);
  });
}
