// An encoding as the editor holds it, which may be wrong, and what is wrong with it.
//
// {lengths, names} are indexed [major][minor], with major 0 the R list. `ps` lists each P's
// factors and `ys` the Ys', a factor being [major, minor].

const MAX_REGISTERS = 1 << 20;
const MAX_FACTORS = 64;
const ROLES = ["warp", "lane", "register"];

const sameFactor = (a, b) => a[0] === b[0] && a[1] === b[1];
const factorsOf = ({ lengths }) =>
  lengths.flatMap((list, major) => list.map((_, minor) => [major, minor]));
const lengthOf = ({ lengths }, [major, minor]) => lengths[major]?.[minor];
const nameOf = ({ names }, [major, minor]) => names[major]?.[minor];
const defaultName = (major, minor) =>
  major < 4 ? `${"RMNK"[major]}${minor}` : `X${major - 1}_${minor}`;

function freeName(major, minor, taken) {
  while (taken.has(defaultName(major, minor))) minor++;
  return defaultName(major, minor);
}

/** The factors of the warp, the lane or the registers, slowest first. */
function factorsOwnedBy({ ps, ys }, role) {
  if (role === "register") return ys;
  return (role === "lane" ? ps.at(-1) : ps.at(-2)) ?? [];
}

function rolesOf(encoding, factor) {
  return ROLES.flatMap((role) =>
    factorsOwnedBy(encoding, role)
      .filter((other) => sameFactor(factor, other))
      .map(() => role),
  );
}

function axisName({ lengths }, major) {
  if (major === 0) return "copy";
  return lengths.length === 3 ? ["row", "column"][major - 1] : `x${major - 1}`;
}

/** From CK's six arguments. A factor with no name in `names`, or a taken one, gets a default. */
function encodingFromArguments([rs, hs, pMajors, pMinors, yMajors, yMinors], names = []) {
  const pair = (majors, minors, what) => {
    if (majors?.length !== minors?.length) {
      throw new InputError(
        `${what}_major and ${what}_minor must have the same shape: together they name factors`,
      );
    }
    return majors.map((major, i) => [major, minors[i]]);
  };
  const count = Math.max(pMajors.length, pMinors.length);
  if (count < 1 || count > 2) {
    throw new InputError(`there are ${count} Ps; give the lane, or the warp and the lane`);
  }
  const lengths = [rs, ...hs].map((list) => [...list]);
  const ps = range(count).map((p) => pair(pMajors[p], pMinors[p], "ps_to_rhss"));
  const ys = pair(yMajors, yMinors, "ys_to_rhs");
  if ([lengths, lengths.flat(), ps.flat(), ys].some((list) => list.length > MAX_FACTORS)) {
    throw new InputError(`the explorer shows at most ${MAX_FACTORS} factors`);
  }
  const [given, taken] = [new Set(names.flat()), new Set()];
  const nameFor = (major, minor) => {
    let name = names[major]?.[minor];
    if (!name || taken.has(name)) name = freeName(major, minor, new Set([...given, ...taken]));
    taken.add(name);
    return name;
  };
  const named = lengths.map((list, major) => list.map((_, minor) => nameFor(major, minor)));
  return { lengths, names: named, ps, ys };
}

function argumentsOf({ lengths, ps, ys }) {
  const part = (factors, i) => factors.map((factor) => factor[i]);
  const ofPs = (i) => ps.map((p) => part(p, i));
  return [lengths[0], lengths.slice(1), ofPs(0), ofPs(1), part(ys, 0), part(ys, 1)];
}

/** Every rule that is broken, as {message} with the `factor` or the `role` at fault. */
function faultsOf(encoding) {
  const faults = [];
  const factors = factorsOf(encoding);
  for (const factor of factors) {
    const name = nameOf(encoding, factor);
    const length = lengthOf(encoding, factor);
    const roles = rolesOf(encoding, factor);
    const fault = (message) => faults.push({ factor, message: `${name} ${message}` });
    if (!Number.isInteger(length) || length < 1) fault("needs a whole length of 1 or more.");
    if (roles.length > 1) {
      fault(`is used twice, by the ${roles.join(" and the ")}. Choose one owner.`);
    } else if (roles.length === 0 && length > 1) {
      fault("has no owner. Choose who counts through it.");
    } else if (factor[0] === 0 && roles[0] === "register") {
      fault("makes copies, and only threads can hold copies. Give it to the warp or the lane.");
    }
  }
  for (const role of ROLES) {
    for (const [major, minor] of factorsOwnedBy(encoding, role)) {
      if (lengthOf(encoding, [major, minor]) !== undefined) continue;
      const list = encoding.lengths[major];
      const why = list
        ? `${major ? `H${major - 1}` : "R"} has ${counted(list.length, "factor")}, counted from 0`
        : `majors run from 0 (R) to ${encoding.lengths.length - 1}`;
      faults.push({
        role,
        message: `There is no factor (major ${major}, minor ${minor}): ${why}.`,
      });
    }
  }
  const size = product(encoding.lengths.flat());
  if (!faults.length && size > MAX_REGISTERS) {
    const longest = factors.reduce((a, b) =>
      lengthOf(encoding, b) > lengthOf(encoding, a) ? b : a,
    );
    const [has, limit] = [size, MAX_REGISTERS].map((n) => n.toLocaleString("en"));
    faults.push({
      factor: longest,
      message: `The tile fills ${has} registers, and the explorer draws at most ${limit}.`,
    });
  }
  return faults;
}

// Edits. Each changes the encoding in place.

function replaceFactors(encoding, replace) {
  encoding.ps = encoding.ps.map((p) => p.flatMap(replace));
  encoding.ys = encoding.ys.flatMap(replace);
  if (encoding.ps.length === 2 && !encoding.ps[0].length) encoding.ps.shift();
}

/** `role` may be "", for no owner. The factor becomes its owner's fastest. */
function setOwner(encoding, factor, role) {
  replaceFactors(encoding, (other) => (sameFactor(factor, other) ? [] : [other]));
  if (role === "warp" && encoding.ps.length === 1) encoding.ps.unshift([]);
  if (role) factorsOwnedBy(encoding, role).push(factor);
}

function addFactor(encoding, major) {
  const minor = encoding.lengths[major].length;
  encoding.lengths[major].push(2);
  encoding.names[major].push(freeName(major, minor, new Set(encoding.names.flat())));
  setOwner(encoding, [major, minor], major ? "register" : "warp");
}

function removeFactor(encoding, [major, minor]) {
  setOwner(encoding, [major, minor], "");
  encoding.lengths[major].splice(minor, 1);
  encoding.names[major].splice(minor, 1);
  replaceFactors(encoding, ([a, b]) => [[a, a === major && b > minor ? b - 1 : b]]);
}
