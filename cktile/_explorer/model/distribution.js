// Who holds which element under a valid encoding. Mirrors layout/distribution.py.
//
// An element is known by its row-major number. In a picture, the last dimension runs across and
// all the others run down.

const LINE_LENGTH = 64;

class Distribution {
  constructor(encoding) {
    this.encoding = structuredClone(encoding);
    this.lengths = encoding.lengths.slice(1).map(product);
    this.size = product(this.lengths);
    this.copies = product(encoding.lengths[0]);
    this.count = {};
    this.steps = {};
    for (const role of ROLES) {
      const strides = this.factors(role).map((factor) => this.elementStride(factor));
      const lengths = this.lengthsOf(role);
      this.count[role] = product(lengths);
      this.steps[role] = range(this.count[role]).map((n) =>
        sum(digitsOf(n, lengths).map((digit, i) => digit * strides[i])),
      );
    }
    const wraps = this.lengths.length === 1 && this.size % LINE_LENGTH === 0;
    this.columns = wraps ? LINE_LENGTH : (this.lengths.at(-1) ?? 1);
    this.rows = this.size / this.columns;
  }

  factors(role) {
    return factorsOwnedBy(this.encoding, role);
  }

  lengthsOf(role) {
    return this.factors(role).map((factor) => lengthOf(this.encoding, factor));
  }

  elementStride([major, minor]) {
    if (major === 0) return 0;
    const { lengths } = this.encoding;
    return product(lengths[major].slice(minor + 1)) * product(this.lengths.slice(major));
  }

  elementAt(warp, lane, register) {
    return this.steps.warp[warp] + this.steps.lane[lane] + this.steps.register[register];
  }

  indexOf(element) {
    return digitsOf(element, this.lengths);
  }

  /** The tile coordinate of every register: [warp][lane][register][x]. */
  coordinates() {
    return range(this.count.warp).map((warp) =>
      range(this.count.lane).map((lane) =>
        this.elementsOf(warp, lane).map((element) => this.indexOf(element)),
      ),
    );
  }

  elementsOf(warp, lane) {
    return this.steps.register.map((_, register) => this.elementAt(warp, lane, register));
  }

  /** The digit of an H factor at an element; null for an R factor, where any digit will do. */
  digitAt(element, factor) {
    if (factor[0] === 0) return null;
    return Math.floor(element / this.elementStride(factor)) % lengthOf(this.encoding, factor);
  }

  /** The warps, lanes or register that hold an element, in rising order. */
  holders(element, role) {
    let found = [0];
    for (const factor of this.factors(role)) {
      const length = lengthOf(this.encoding, factor);
      const digits = factor[0] ? [this.digitAt(element, factor)] : range(length);
      found = found.flatMap((number) => digits.map((digit) => number * length + digit));
    }
    return found;
  }

  /** For every element, the first of its `holders`. */
  firstHolders(role) {
    const table = new Int32Array(this.size);
    for (const factor of this.factors(role)) {
      const length = lengthOf(this.encoding, factor);
      const stride = this.elementStride(factor);
      for (let element = 0; element < this.size; element++) {
        const digit = stride ? Math.floor(element / stride) % length : 0;
        table[element] = table[element] * length + digit;
      }
    }
    return table;
  }
}
