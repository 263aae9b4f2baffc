// Writes an encoding as C++ or Python.

const pythonTuple = (items) => `(${items.join(", ")}${items.length === 1 ? "," : ""})`;
const pythonBool = (value) => (value ? "True" : "False");

function toCpp(encoding) {
  const sequence = (values) => `sequence<${values.join(", ")}>`;
  const parts = argumentsOf(encoding).map((value, i) =>
    ARGUMENT_DEPTHS[i] === 1 ? sequence(value) : `tuple<${value.map(sequence).join(", ")}>`,
  );
  return `tile_distribution_encoding<\n  ${parts.join(",\n  ")}>`;
}

/** Python that defines `dstr`; with the factors' names, if they are plain words that differ. */
function toPython(encoding) {
  const quoted = (factors) => `"${factors.map((factor) => nameOf(encoding, factor)).join(" ")}"`;
  const group = (major) => {
    const pairs = encoding.names[major].map(
      (name, i) => `"${name}": ${encoding.lengths[major][i]}`,
    );
    return `{${pairs.join(", ")}}`;
  };
  let call, lines;
  const names = encoding.names.flat();
  const areUsable = names.every((name, i) => /^\w+$/.test(name) && names.indexOf(name) === i);
  if (areUsable && !faultsOf(encoding).length) {
    call = "ck.tile_distribution_encoding.from_names";
    lines = [
      ...(encoding.lengths[0].length ? [`r=${group(0)}`] : []),
      `x=[${range(encoding.lengths.length).slice(1).map(group).join(", ")}]`,
      `p=[${encoding.ps.map(quoted).join(", ")}]`,
      `y=${quoted(encoding.ys)}`,
    ];
  } else {
    const nested = (value) => (Array.isArray(value) ? pythonTuple(value.map(nested)) : value);
    call = "ck.tile_distribution_encoding";
    lines = argumentsOf(encoding).map((value, i) => `${ARGUMENT_NAMES[i]}=${nested(value)}`);
  }
  const body = lines.map((line) => `    ${line},\n`).join("");
  return `encoding = ${call}(\n${body})\ndstr = ck.make_static_tile_distribution(encoding)`;
}
