// Finds the encodings in pasted text. Mirrors layout/cpp_reader.py.

const TEMPLATE = "tile_distribution_encoding";
const ARGUMENT_NAMES = Object.keys(CPP.argumentDepths);
const ARGUMENT_DEPTHS = Object.values(CPP.argumentDepths);

const hasDepth = (value, depth) =>
  depth
    ? Array.isArray(value) && value.every((v) => hasDepth(v, depth - 1))
    : Number.isInteger(value);

/**
 * One {line} for each distinct encoding, with its six `args` and its factors' `names`, or else
 * with an `error` and the `unknown` names. Throws if there is none.
 */
function readEncodings(text, constants = new Map()) {
  text = cleanText(text);
  const [source, starts] = locateEncodings(text);
  const folder = new Folder(source, constants);
  const found = new Map();
  for (const start of starts) {
    const line = source.line(start);
    try {
      const args = readArguments(folder, start);
      const names = [args[0], ...args[1]].map((list) => list.names);
      const key = JSON.stringify(args);
      if (!found.has(key)) found.set(key, { line, args, names });
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      found.set(start, { line, error: error.message, unknown: [...folder.unknown.keys()] });
    }
  }
  const all = [...found.values()];
  const read = all.filter((each) => each.args);
  return read.length && /\b(?:error|note|warning):/.test(text) ? read : all;
}

function locateEncodings(text) {
  if (!text.includes(TEMPLATE) && /^\s*(?:ck_tile::)?sequence\s*</.test(text)) {
    text = `${TEMPLATE}<${text}\n>`;
  }
  for (const attempt of [text, uncomment(text)]) {
    const source = new Source(attempt);
    const starts = range(source.tokens.length).filter(
      (index) => source.text(index - 1) === TEMPLATE && source.text(index) === "<",
    );
    if (starts.length > CPP.maxEncodings) {
      throw new InputError(`the text holds more than ${CPP.maxEncodings} encodings; keep only one`);
    }
    if (starts.length) return [source, starts];
  }
  throw new InputError(`found no ${TEMPLATE}<...> in the text`);
}

function readArguments(folder, start) {
  const args = folder.argumentsAt(start);
  const fail = (problem) => {
    throw new InputError(`line ${folder.source.line(start)}: ${problem}`);
  };
  if (folder.unknown.size) {
    const names = [...folder.unknown].map(([name, user]) =>
      user ? `${name} (for ${user})` : name,
    );
    fail(`no value for ${names.join(", ")}`);
  }
  if (args.length !== ARGUMENT_NAMES.length) {
    fail(`an encoding has 6 arguments (${ARGUMENT_NAMES.join(", ")}), not ${args.length}`);
  }
  ARGUMENT_DEPTHS.forEach((depth, i) => {
    const form = depth === 1 ? "sequence<...>" : "tuple<sequence<...>, ...>";
    if (!hasDepth(args[i], depth)) fail(`${ARGUMENT_NAMES[i]} must be a ${form} of integers`);
  });
  return args;
}
