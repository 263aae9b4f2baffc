// Reads out the element under the pointer. data-values holds float64s, then a mask byte for each.
for (const image of document.querySelectorAll("img[data-values]")) {
  let bytes;
  image.addEventListener("pointermove", (event) => {
    bytes ??= Uint8Array.from(atob(image.dataset.values), (each) => each.charCodeAt(0));
    const { naturalWidth: width, naturalHeight: height } = image;
    const within = (share, count) => Math.min(Math.max(Math.floor(share * count), 0), count - 1);
    const row = within(event.offsetY / image.clientHeight, height);
    const column = within(event.offsetX / image.clientWidth, width);
    const at = row * width + column;
    const number = new DataView(bytes.buffer).getFloat64(8 * at, true);
    const exact = Number.isInteger(number) ? number : Number(number.toPrecision(9));
    const value = bytes[8 * width * height + at] ? "no value" : exact;
    const [top, left] = image.dataset.origin.split(" ").map(Number);
    image.parentNode.querySelector("output").value = `[${top + row}, ${left + column}] = ${value}`;
  });
}
