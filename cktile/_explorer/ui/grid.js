// A grid of coloured, numbered cells on a canvas, with a cursor for the mouse and the arrow keys.
//
// Only what is scrolled into view is drawn, and marks have a canvas of their own, so pointing
// stays quick on large tiles. Cells are known by their row-major number.

const AXIS = { left: 34, top: 16 };
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const ZOOMS = { "+": 2, "=": 2, "-": 0.5 };

class Grid {
  /**
   * `onPoint(cell)` is called as the cursor moves. A click or a key calls `pin.to(cell)` instead,
   * if there is a `pin`, and the mouse is ignored while `pin.isSet()`. Cells narrower than
   * `smallestCell` make the grid scroll.
   */
  constructor(id, label, onPoint, options = {}) {
    const { tallest = 660, largestCell = 26, smallestCell = 1, zoomable = true, pin } = options;
    Object.assign(this, { onPoint, pin, tallest, largestCell, smallestCell });
    Object.assign(this, { zoom: 1, cursor: 0, marks: {} });
    this.canvases = [h("canvas"), h("canvas")];
    const onpointermove = (event) => pin?.isSet() || this.pointAt(event, false);
    const onclick = (event) => this.pointAt(event, true);
    this.viewport = h(
      "div",
      { class: "viewport", onpointermove, onclick },
      this.canvases,
    );
    this.spacer = h("div", {}, this.viewport);
    this.scroller = h(
      "div",
      {
        id,
        class: "scroller",
        tabindex: 0,
        role: "application",
        "aria-label": `${label}. Arrow keys move, plus and minus zoom.`,
        onscroll: () => this.draw(),
        onkeydown: (event) => this.press(event),
      },
      this.spacer,
    );
    const zoomButton = (text, factor) => h("button", { onclick: () => this.zoomBy(factor) }, text);
    this.zoomButtons = [zoomButton("Zoom in", 2), zoomButton("Zoom out", 0.5)];
    this.zoomRow = h("div", { class: "row", hidden: true }, this.zoomButtons);
    this.element = h("div", {}, this.scroller, zoomable && this.zoomRow);
    // Drawing changes the height, which must not count as another resize of this frame.
    new ResizeObserver(() => {
      if (this.element.clientWidth !== this.drawnWidth) requestAnimationFrame(() => this.draw());
    }).observe(this.element);
  }

  /**
   * `color(cell)` may give null for a blank, and `label(cell)` "". Neighbours that look alike all
   * over the grid are joined unless `separate` is set. `steps` scale the axes' numbers, and
   * `aspect` fixes a cell's height over its width. `stripes(cell)` are further colours for its edge.
   */
  show({
    rows,
    columns,
    color,
    label = () => "",
    steps = [1, 1],
    separate = false,
    badge = "",
    stripes = () => [],
    aspect,
  }) {
    if (rows !== this.rows || columns !== this.columns) this.zoom = 1;
    Object.assign(this, { rows, columns, color, label, steps, badge, stripes, aspect });
    this.cursor = Math.min(this.cursor, rows * columns - 1);
    this.run = separate ? [1, 1] : this.findRuns();
    this.draw();
  }

  findRuns() {
    const { rows, columns, color, label } = this;
    const differ = (a, b) => color(a) !== color(b) || label(a) !== label(b);
    let [height, width] = [rows, columns];
    for (let cell = 0; cell < rows * columns && height * width > 1; cell++) {
      const [row, column] = this.place(cell);
      if (row % height && differ(cell, cell - columns)) height = gcd(height, row);
      if (column % width && differ(cell, cell - 1)) width = gcd(width, column);
    }
    return [height, width];
  }

  /** Outlines `cells`; with `veil`, fades the others. */
  mark({ cells = [], veil = false, showCursor = true }) {
    this.marks = { cells: new Set(cells), veil, showCursor };
    if (this.drawnWidth) this.drawMarks();
  }

  place(cell) {
    return [Math.floor(cell / this.columns), cell % this.columns];
  }

  zoomBy(factor) {
    if (this.zoomButtons[factor > 1 ? 0 : 1].ariaDisabled === "true") return;
    this.zoom = clamp(this.zoom * factor, 1, 64);
    this.draw();
    this.reveal();
  }

  pointAt({ clientX, clientY }, isMeant) {
    const box = this.viewport.getBoundingClientRect();
    const [x, y] = [clientX - box.left - AXIS.left, clientY - box.top - AXIS.top];
    const row = Math.floor((y + this.scroller.scrollTop) / this.cellHeight);
    const column = Math.floor((x + this.scroller.scrollLeft) / this.cellWidth);
    if (x < 0 || y < 0 || row >= this.rows || column >= this.columns) return;
    this.moveTo(row, column, isMeant);
  }

  press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in ZOOMS) return this.zoomBy(ZOOMS[event.key]);
    if (event.key === "Escape") return this.pin?.release();
    if (!(event.key in ARROWS)) return;
    event.preventDefault();
    const [row, column] = this.place(this.cursor);
    const [down, right] = ARROWS[event.key].map((step) => step * (event.shiftKey ? 8 : 1));
    const [lastRow, lastColumn] = [this.rows - 1, this.columns - 1];
    this.moveTo(clamp(row + down, 0, lastRow), clamp(column + right, 0, lastColumn), true);
    this.reveal();
  }

  moveTo(row, column, isMeant) {
    this.cursor = row * this.columns + column;
    if (isMeant && this.pin) this.pin.to(this.cursor);
    else this.onPoint(this.cursor);
  }

  reveal() {
    const [row, column] = this.place(this.cursor);
    const { scroller, cellWidth, cellHeight } = this;
    const [x, y] = [column * cellWidth, row * cellHeight];
    const [right, bottom] = [x + cellWidth + AXIS.left, y + cellHeight + AXIS.top];
    scroller.scrollLeft = clamp(scroller.scrollLeft, right - scroller.clientWidth, x);
    scroller.scrollTop = clamp(scroller.scrollTop, bottom - scroller.clientHeight, y);
  }

  layOut() {
    const { rows, columns, scroller, tallest } = this;
    const fit = (room, count) =>
      clamp(Math.floor((2 * room) / count) / 2, this.smallestCell, this.largestCell);
    const across = fit(this.drawnWidth - AXIS.left - 2, columns);
    const down = fit(tallest - AXIS.top - 2, rows);
    // Cells may stretch, so that a narrow or flat tile still has room for its numbers.
    const zoomed = (size) => Math.min(size * this.zoom, Math.max(size, 32));
    this.cellWidth = zoomed(Math.min(across, Math.max(down, 16)));
    this.cellHeight = zoomed(Math.min(down, Math.max(across, rows <= 32 ? 16 : 0)));
    if (this.aspect) {
      this.cellWidth = zoomed(Math.min(across, down / this.aspect));
      this.cellHeight = this.cellWidth * this.aspect;
    }
    const width = Math.ceil(AXIS.left + columns * this.cellWidth) + 2;
    const height = Math.ceil(AXIS.top + rows * this.cellHeight) + 2;
    scroller.style.maxHeight = `${tallest}px`;
    Object.assign(this.spacer.style, { width: `${width}px`, height: `${height}px` });
    this.width = Math.min(width, scroller.clientWidth);
    this.height = Math.min(height, scroller.clientHeight);
    Object.assign(this.viewport.style, { width: `${this.width}px`, height: `${this.height}px` });
    const isSmall = Math.min(this.cellWidth, this.cellHeight) < 16;
    this.zoomRow.hidden = !isSmall && this.zoom === 1;
    // A button that is really disabled would drop the keyboard.
    this.zoomButtons[0].ariaDisabled = Math.min(this.cellWidth, this.cellHeight) >= 32;
    this.zoomButtons[1].ariaDisabled = this.zoom === 1;
  }

  /** A cleared context that draws in screen pixels. */
  context(canvas) {
    canvas.width = this.width * devicePixelRatio;
    canvas.height = this.height * devicePixelRatio;
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    return Object.assign(context, { textAlign: "center", textBaseline: "middle" });
  }

  /** [x, y, width, height] on the canvas, in whole pixels. */
  box(row, column, height = 1, width = 1) {
    const x = (n) => Math.round(AXIS.left + n * this.cellWidth - this.scrolled[1]);
    const y = (n) => Math.round(AXIS.top + n * this.cellHeight - this.scrolled[0]);
    return [x(column), y(row), x(column + width) - x(column), y(row + height) - y(row)];
  }

  /** The rows (axis 0) or columns in view that are multiples of `step`. */
  inView(axis, step) {
    const size = [this.cellHeight, this.cellWidth][axis];
    const extent = this.scrolled[axis] + [this.height, this.width][axis];
    const first = Math.floor(this.scrolled[axis] / size / step);
    const end = Math.ceil(Math.min([this.rows, this.columns][axis], extent / size) / step);
    return range(end - first).map((n) => (first + n) * step);
  }

  draw() {
    this.drawnWidth = this.rows ? this.element.clientWidth : 0;
    if (!this.drawnWidth) return;
    this.layOut();
    this.scrolled = [this.scroller.scrollTop, this.scroller.scrollLeft];
    const context = this.context(this.canvases[0]);
    this.drawCells(context);
    this.drawAxes(context);
    this.drawMarks();
  }

  drawCells(context) {
    const blank = themeColor("blank");
    const [height, width] = [this.run[0] * this.cellHeight, this.run[1] * this.cellWidth];
    const gap = Math.min(height, width) >= 5 ? 1 : 0;
    const fontSize = Math.min(12, Math.floor(height), Math.floor(width / 1.55));
    const [rows, columns] = [0, 1].map((axis) => this.inView(axis, this.run[axis]));
    context.font = `${fontSize}px system-ui, sans-serif`;
    for (const row of rows) {
      for (const column of columns) {
        const cell = row * this.columns + column;
        const [x, y, w, h] = this.box(row, column, ...this.run);
        const color = this.color(cell);
        context.fillStyle = color ?? blank;
        context.fillRect(x, y, w - gap, h - gap);
        const stripeWidth = Math.min(6, Math.floor(w / 8));
        this.stripes(cell).forEach((stripe, i) => {
          context.fillStyle = stripe;
          context.fillRect(x + w - gap - (i + 1) * stripeWidth, y, stripeWidth, h - gap);
        });
        if (!color || fontSize < 8) continue;
        context.fillStyle = inkOn(color);
        const label = `${this.label(cell)}${width >= 48 ? this.badge : ""}`;
        context.fillText(label, x + (w - gap) / 2, y + h / 2, w - 2);
      }
    }
    // Faint lines show the single elements inside a joined run.
    Object.assign(context, { fillStyle: INK, globalAlpha: 0.08 });
    if (this.cellWidth >= 6 && this.run[1] > 1) {
      for (const column of this.inView(1, 1).filter((n) => n % this.run[1])) {
        const [x, y, , h] = this.box(0, column, this.rows);
        context.fillRect(x - 1, y, 1, h);
      }
    }
    if (this.cellHeight >= 6 && this.run[0] > 1) {
      for (const row of this.inView(0, 1).filter((n) => n % this.run[0])) {
        const [x, y, w] = this.box(row, 0, 1, this.columns);
        context.fillRect(x, y - 1, w, 1);
      }
    }
    context.globalAlpha = 1;
  }

  clearAxes(context) {
    context.clearRect(0, 0, AXIS.left, this.height);
    context.clearRect(0, 0, this.width, AXIS.top);
  }

  drawAxes(context) {
    const every = (size, gap) => 2 ** Math.max(0, Math.ceil(Math.log2(gap / size)));
    this.clearAxes(context);
    context.fillStyle = themeColor("muted");
    Object.assign(context, { font: "10px system-ui, sans-serif", textAlign: "right" });
    for (const row of this.inView(0, every(this.cellHeight, this.rows > 16 ? 28 : 12))) {
      const [, y, , h] = this.box(row, 0);
      if (y >= AXIS.top)
        context.fillText(row * this.steps[0], AXIS.left - 4, y + Math.max(h / 2, 4));
    }
    context.textAlign = "left";
    for (const column of this.inView(1, every(this.cellWidth, 36))) {
      const [x] = this.box(0, column);
      if (x >= AXIS.left) context.fillText(column * this.steps[1], x + 1, AXIS.top - 7);
    }
  }

  /** The cursor would cut through its run's number, so that number moves into the cursor. */
  drawCursor(context) {
    const [row, column] = this.place(this.cursor);
    const [x, y, w, h] = this.box(row, column);
    const color = this.color(this.cursor);
    if (!color || Math.min(w, h) < 12 || product(this.run) === 1) return;
    const run = this.box(row - (row % this.run[0]), column - (column % this.run[1]), ...this.run);
    context.fillStyle = color;
    context.fillRect(run[0], run[1], run[2] - 1, run[3] - 1);
    context.fillStyle = PAPER;
    context.fillRect(x, y, w, h);
    Object.assign(context, { fillStyle: INK, font: "bold 10px system-ui, sans-serif" });
    context.fillText(this.label(this.cursor), x + w / 2, y + h / 2 + 1, w - 3);
  }

  drawMarks() {
    const context = this.context(this.canvases[1]);
    const { cells = new Set(), veil, showCursor } = this.marks;
    if (veil) {
      Object.assign(context, { fillStyle: themeColor("paper"), globalAlpha: 0.6 });
      context.fillRect(...this.box(0, 0, this.rows, this.columns));
      context.globalAlpha = 1;
      cells.forEach((cell) => context.clearRect(...this.box(...this.place(cell))));
    }
    if (showCursor) this.drawCursor(context);
    context.beginPath();
    for (const cell of cells) {
      const [row, column] = this.place(cell);
      const [x, y, w, h] = this.box(row, column);
      if (!cells.has(cell - this.columns)) context.rect(x, y, w, 0);
      if (!cells.has(cell + this.columns)) context.rect(x, y + h, w, 0);
      if (column === 0 || !cells.has(cell - 1)) context.rect(x, y, 0, h);
      if (column === this.columns - 1 || !cells.has(cell + 1)) context.rect(x + w, y, 0, h);
    }
    if (showCursor) context.rect(...this.box(...this.place(this.cursor)));
    // White under black shows on every colour, in both themes.
    for (const [strokeStyle, lineWidth] of [
      [PAPER, 4],
      [INK, 2],
    ]) {
      Object.assign(context, { strokeStyle, lineWidth }).stroke();
    }
    if (this.scrolled.some(Boolean)) this.clearAxes(context);
  }
}

/** The shape and axes of a grid that shows a distribution's tile. */
const tileShape = ({ rows, columns, lengths }) => ({
  rows,
  columns,
  steps: [lengths.length === 1 ? columns : 1, 1],
});
