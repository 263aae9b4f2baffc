// Folds C++ constant expressions. Mirrors layout/cpp_expressions.py.
//
// A value is a number, an array (a sequence or tuple), or null if it depends on an unknown name.

const table = (entries) => new Map(Object.entries(entries));
const wide = (operate) => (a, b) => Number(operate(BigInt(a), BigInt(b)));
const shift = (operate) => (a, b) => (b < 0 || b >= 64 ? Infinity : wide(operate)(a, b));
const quotient = (a, b) => (b ? divide(a, b) : NaN);

const BINARY = new Map(
  [
    { "||": (a, b) => Boolean(a || b) },
    { "&&": (a, b) => Boolean(a && b) },
    { "|": wide((a, b) => a | b) },
    { "^": wide((a, b) => a ^ b) },
    { "&": wide((a, b) => a & b) },
    { "==": (a, b) => a === b, "!=": (a, b) => a !== b },
    { "<": (a, b) => a < b, "<=": (a, b) => a <= b, ">": (a, b) => a > b, ">=": (a, b) => a >= b },
    { "<<": shift((a, b) => a << b), ">>": shift((a, b) => a >> b) },
    { "+": (a, b) => a + b, "-": (a, b) => a - b },
    { "*": (a, b) => a * b, "/": quotient, "%": (a, b) => a % b },
  ].flatMap((row, level) => Object.entries(row).map(([word, f]) => [word, [level, f]])),
);
const UNARY = table({ "-": (a) => -a, "+": (a) => a, "~": (a) => -a - 1, "!": (a) => !a });
const FUNCTIONS = table({
  min: (...values) => Math.min(...values),
  max: (...values) => Math.max(...values),
  gcd: (...values) => values.reduce(gcd, 0),
  lcm: (...values) => values.reduce((a, b) => (a && b ? Math.abs(a * b) / gcd(a, b) : 0), 1),
  integer_divide_floor: quotient,
  integer_divide_ceil: (a, b) => quotient(a + b - 1, b),
  integer_least_multiple: (a, b) => quotient(a + b - 1, b) * b,
});
const TYPE_SIZES = table(CPP.typeSizes);
const KNOWN_NAMES = table(CPP.knownNames);
const INTEGER = new RegExp(`^${CPP.integer}$`);

const countItems = (value) => (Array.isArray(value) ? 1 + sum(value.map(countItems)) : 1);

class Folder {
  constructor(source, constants) {
    Object.assign(this, { source, constants, depth: 0, steps: 0 });
  }

  argumentsAt(index) {
    Object.assign(this, { at: index, isLive: true, reading: [] });
    this.unknown = new Map();
    this.values = new Map();
    return this.list("<", ">");
  }

  peek(ahead = 0) {
    return this.source.text(this.at + ahead);
  }

  take(word) {
    const found = this.peek() === word;
    this.at += found;
    return found;
  }

  error(problem) {
    const name = this.reading.at(-1)?.[0];
    const context = name ? `, in the definition of ${name}; give the value of ${name} instead` : "";
    return new InputError(`line ${this.source.line(this.at)}: ${problem}${context}`);
  }

  unexpected(wanted) {
    if ([0, 1, 3].some((ahead) => this.peek(ahead) === "...")) {
      return this.error("'...' hides part of the type; compile with -fno-elide-type");
    }
    const found = this.peek() ? `'${this.peek().slice(0, 40)}'` : "the end of the text";
    return this.error(`expected ${wanted} but found ${found}`);
  }

  expect(word) {
    if (!this.take(word)) throw this.unexpected(`'${word}'`);
  }

  spend(steps) {
    this.steps += steps;
    if (this.steps > CPP.maxSteps) {
      throw new InputError("the text is too long to fold; paste only the encoding");
    }
  }

  nested(read) {
    this.spend(1);
    if (this.depth >= CPP.maxDepth) {
      throw this.error(`brackets and definitions nest more than ${CPP.maxDepth} deep`);
    }
    this.depth++;
    try {
      return read();
    } finally {
      this.depth--;
    }
  }

  /** The items; `.names` holds the name of each item that is one bare word, for the pictures. */
  list(opener, closer) {
    this.expect(opener);
    const items = Object.assign([], { names: [] });
    while (!this.take(closer)) {
      if (items.length && !this.take(",")) throw this.unexpected(`',' or '${closer}'`);
      const [start, word] = [this.at, this.peek()];
      items.push(this.expression(closer === ">"));
      items.names.push(this.at === start + 1 && isName(word) ? word : "");
    }
    return items;
  }

  apply(word, operate, ...operands) {
    if (operands.includes(null) || !this.isLive) return null;
    if (operands.some(Array.isArray)) {
      throw this.error(`'${word}' needs numbers, not a sequence; is a comma missing?`);
    }
    if (operate.length && operate.length !== operands.length) {
      throw this.error(`'${word}' cannot take ${operands.length} arguments`);
    }
    const result = Number(operate(...operands)) + 0;
    if (Number.isNaN(result)) throw this.error("division by zero");
    if (!Number.isSafeInteger(result)) throw this.error(`'${word}' overflows`);
    return result;
  }

  expression(inTemplate) {
    const condition = this.binary(0, inTemplate);
    if (!this.take("?")) return condition;
    const wasLive = this.isLive;
    return this.nested(() => {
      this.isLive = wasLive && condition !== 0;
      const ifTrue = this.expression(false);
      this.expect(":");
      this.isLive = wasLive && !condition;
      const ifFalse = this.expression(inTemplate);
      this.isLive = wasLive;
      if (condition === null) return null;
      return condition ? ifTrue : ifFalse;
    });
  }

  binary(lowest, inTemplate) {
    let left = this.unary();
    for (;;) {
      const isPair = this.peek() === ">" && [">", "="].includes(this.peek(1));
      const word = this.peek() + (isPair ? this.peek(1) : "");
      const [level, operate] = BINARY.get(word) ?? [-1];
      if (level < lowest || (inTemplate && word.includes(">"))) return left;
      this.at += 1 + isPair;
      const right = this.nested(() => this.binary(level + 1, inTemplate));
      left = this.apply(word, operate, left, right);
    }
  }

  unary() {
    return this.nested(() => {
      const word = this.peek();
      if (UNARY.has(word)) {
        this.at++;
        return this.apply(word, UNARY.get(word), this.unary());
      }
      if (word === "(" || word === "{") {
        const end = this.source.partner(this.at);
        if (word === "(" && end && TYPE_SIZES.has(this.source.spell(this.at + 1, end))) {
          this.at = end + 1;
          return this.unary();
        }
        return this.single(word);
      }
      if (/^\d/.test(word)) return this.integer();
      if (word === "::" || isName(word)) return this.named();
      throw this.unexpected("a number, a name or a sequence");
    });
  }

  single(opener) {
    this.expect(opener);
    const value = this.expression(false);
    this.expect(CLOSERS[opener]);
    return value;
  }

  integer() {
    const digits = INTEGER.exec(this.peek().toLowerCase().replaceAll("'", ""))?.[1];
    if (!digits) throw this.unexpected("an integer");
    this.at++;
    return this.apply(digits, Number, /^0\d/.test(digits) ? parseInt(digits, 8) : Number(digits));
  }

  named() {
    while (["typename", "const", "struct", "::"].includes(this.peek())) this.at++;
    const start = this.at;
    while (this.peek(1) === "::" && ["ck_tile", "ck", "std", "math"].includes(this.peek())) {
      this.at += 2;
    }
    const [word, following] = [this.peek(), this.peek(1)];
    if (following === "<" && (CPP.lists.includes(word) || CPP.wrappers.includes(word))) {
      this.at++;
      while (word === "integral_constant" && ![",", ""].includes(this.peek())) this.at++;
      const items = this.list(this.peek(), ">");
      if (["{}", "()", "::value"].includes(this.peek() + this.peek(1))) this.at += 2;
      if (CPP.lists.includes(word)) return items;
      if (items.length !== 1) throw this.error(`${word} takes one value`);
      return items[0];
    }
    if (word === "static_cast" || (FUNCTIONS.has(word) && ["(", "<"].includes(following))) {
      this.at++;
      this.skipBrackets(["<"]);
      if (word === "static_cast") return this.single("(");
      return this.apply(word, FUNCTIONS.get(word), ...this.list("(", ")"));
    }
    if ((TYPE_SIZES.has(word) || word === "decltype") && ["(", "{"].includes(following)) {
      this.at++;
      return this.single(following);
    }
    this.skipName();
    const name = this.source.spell(start, this.at);
    if (this.peek() + this.peek(1) === "{}") this.at += 2;
    return this.isLive ? this.lookUp(name) : null;
  }

  skipBrackets(openers) {
    const end = openers.includes(this.peek()) ? this.source.partner(this.at) : null;
    if (end === null) return false;
    this.spend(end - this.at);
    this.at = end + 1;
    return true;
  }

  skipName() {
    do {
      this.take("template");
      this.at++;
      const end = this.peek() === "<" ? this.source.partner(this.at) : null;
      const isTemplate = ["(", "{", "::"].includes(this.source.text(end + 1));
      if (end && (isTemplate || this.peek(-1).endsWith("_v"))) this.skipBrackets(["<"]);
      if (this.peek() + this.peek(1) + this.peek(2) === "{}.") this.at += 2;
      while (this.skipBrackets(["(", "["]));
    } while (this.take("::") || this.take("."));
  }

  lookUp(name) {
    if (this.constants.has(name)) return this.constants.get(name);
    this.spend(this.source.definitions.get(name)?.length ?? 0);
    const found = this.source.visible(name, this.at);
    if (found.length && !found.some((d) => this.source.text(d.start) === "[")) {
      const values = found.map((definition) => this.define(name, definition));
      if (values.includes(null)) return null;
      if (new Set(values.map((value) => JSON.stringify(value))).size > 1) {
        const lines = found.slice(0, 4).map((d) => this.source.line(d.start));
        throw new InputError(
          `${name} has different values on lines ${lines.join(" and ")}; keep one`,
        );
      }
      return values[0];
    }
    if (KNOWN_NAMES.has(name)) return KNOWN_NAMES.get(name);
    const size = name.startsWith("sizeof(") && this.sizeOfAlias(name.slice(7, -1));
    if (size) return size;
    if (!this.unknown.has(name)) this.unknown.set(name, this.reading.at(-1)?.[0] ?? "");
    return null;
  }

  sizeOfAlias(name) {
    for (let hops = 0; hops < CPP.maxDepth; hops++) {
      const found = this.source.visible(name, this.at);
      if (found.length !== 1) break;
      const { start } = found[0];
      let end = start;
      while (![";", ""].includes(this.source.text(end)) && end - start < CPP.maxDepth) end++;
      name = this.source.spell(start, end);
    }
    return TYPE_SIZES.get(name);
  }

  define(name, definition) {
    if (!this.values.has(definition)) {
      if (this.reading.some(([, other]) => other === definition)) {
        throw this.error(`${name} depends on itself`);
      }
      const resume = this.at;
      this.at = definition.start;
      this.reading.push([name, definition]);
      const value = this.expression(definition.inTemplate);
      const onNewLine = this.source.line(this.at) > this.source.line(this.at - 1);
      if (!["", ...";,)]}>"].includes(this.peek()) && !onNewLine && this.peek(1) !== "=") {
        throw this.unexpected("';'");
      }
      this.reading.pop();
      this.at = resume;
      if (countItems(value) > CPP.maxDepth ** 2) {
        throw this.error(`${name} is too long to be part of an encoding`);
      }
      this.values.set(definition, value);
    }
    this.spend(countItems(this.values.get(definition)));
    return this.values.get(definition);
  }
}
