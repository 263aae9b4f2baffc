// LDS layouts and bank conflicts. The phases come from lds_banks.py, in DATA.

const BANK_BYTES = 4;

/** The element offset of (row, column), with padded rows and columns swizzled in `pack`s. */
function ldsOffset(row, column, { columns, pad, pack, swizzle }) {
  const group = divide(column, pack);
  const moved = swizzle ? group ^ (row % (columns / pack)) : group;
  return row * (columns + pad) + moved * pack + (column % pack);
}

/**
 * For each phase: its `lanes`, the lanes that ask each bank for each word (`banks[bank]` maps a
 * word to lanes), and its `cycles`. Lanes that ask for the same word share a broadcast.
 */
function bankConflicts(addresses, bytes, { phases, banks: bankCount }) {
  return phases.map((lanes) => {
    const banks = range(bankCount).map(() => new Map());
    for (const lane of lanes.filter((lane) => lane < addresses.length)) {
      const end = addresses[lane] + bytes;
      for (let word = divide(addresses[lane], BANK_BYTES); word * BANK_BYTES < end; word++) {
        const bank = banks[word % bankCount];
        bank.set(word, [...(bank.get(word) ?? []), lane]);
      }
    }
    return { lanes, banks, cycles: Math.max(...banks.map((bank) => bank.size)) };
  });
}
