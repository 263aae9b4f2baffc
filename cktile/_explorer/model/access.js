// How a window cuts a thread's registers into vector accesses. Mirrors layout/access.py.

const WIDEST_ACCESS = 16; // bytes

/**
 * `contiguous` is the dimension whose neighbours are adjacent in memory, in runs of `guarantee`.
 * Returns the vector's `width`, the `factor` that carries it, and each access's registers.
 */
function planAccesses(distribution, contiguous, guarantee) {
  const { encoding } = distribution;
  const fastest = [contiguous + 1, encoding.lengths[contiguous + 1]?.length - 1];
  const y = encoding.ys.findIndex((factor) => sameFactor(factor, fastest));
  const lengths = distribution.lengthsOf("register");
  const width = y < 0 ? 1 : gcd(lengths[y], guarantee);
  const counts = lengths.map((length, i) => (i === y ? length / width : length));
  const gap = product(lengths.slice(y + 1));
  const registers = (access) => {
    const ys = digitsOf(access, counts).map((digit, i) => (i === y ? digit * width : digit));
    return range(width).map((n) => flatten(ys, lengths) + n * gap);
  };
  return { width, factor: fastest, isInRegisters: y >= 0, count: product(counts), registers };
}

/** The aligned segments that vectors of `bytes` touch: segment number -> [{lane, start, end}]. */
function segmentsTouched(addresses, bytes, segmentBytes) {
  const segments = new Map();
  addresses.forEach((address, lane) => {
    for (let n = divide(address, segmentBytes); n * segmentBytes < address + bytes; n++) {
      const start = address - n * segmentBytes;
      if (!segments.has(n)) segments.set(n, []);
      const end = Math.min(start + bytes, segmentBytes);
      segments.get(n).push({ lane, start: Math.max(start, 0), end });
    }
  });
  return new Map([...segments].sort(([a], [b]) => a - b));
}
