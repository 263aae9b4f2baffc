// SimplifiedGenericAttentionMask, made from a window. Mirrors tile/masks.py.

const TILE_KINDS = ["skipped", "edge", "full"];

class Mask {
  constructor(left, right, rows, columns, topLeft) {
    if (left < 0) left = (topLeft ? rows : columns) - 1;
    if (right < 0) right = (topLeft ? columns : rows) - 1;
    const shift = topLeft ? 0 : columns - rows;
    Object.assign(this, { y: 1 + left - shift, x: 1 + right + shift, rows, columns });
  }

  rowStart(row) {
    return row - this.y + 1;
  }

  rowEnd(row) {
    return Math.min(row + this.x, this.columns);
  }

  isOutOfBound(row, column) {
    return column < this.rowStart(row) || column >= this.rowEnd(row) || row >= this.rows;
  }

  isEdgeTile(top, left, height, width) {
    return left + width > this.rowEnd(top) || top + height > Math.min(left + this.y, this.rows);
  }

  tileRangeAlongX(top, height, width) {
    const down = (value) => divide(value, width) * width;
    return [down(Math.max(this.rowStart(top), 0)), down(this.rowEnd(top + height - 1) + width - 1)];
  }

  /** An index into TILE_KINDS. */
  tileKind(top, left, height, width) {
    const [start, end] = this.tileRangeAlongX(top, height, width);
    if (left < start || left >= end) return 0;
    return this.isEdgeTile(top, left, height, width) ? 1 : 2;
  }
}
