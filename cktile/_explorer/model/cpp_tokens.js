// Turns pasted C++ into tokens, and finds the names that it defines. Mirrors layout/cpp_tokens.py.

const CPP = DATA.cpp;
const CLOSERS = { "(": ")", "[": "]", "{": "}", "<": ">" };
const OPENERS = { ")": "(", "]": "[", "}": "{", ">": "<" };
const TOKEN =
  /(\/\/[^\n]*|\/\*.*?(?:\*\/|$)|"[^"\n]*"|\\\n|[^\S\n]+)|\d(?:[\w.]|'(?=\d))*|[\p{L}\w]+|::|\.\.\.|<<|[<=!]=|&&|\|\||./gsu;

const isName = (word) => /^[\p{L}_]/u.test(word);

function cleanText(text) {
  if (text.length > CPP.maxCharacters) {
    const limit = CPP.maxCharacters.toLocaleString("en");
    throw new InputError(
      `the text is too long: the limit is ${limit} characters; ` +
        "paste only the encoding and its constants",
    );
  }
  for (const [pattern, replacement] of CPP.cleanups) {
    text = text.replace(new RegExp(pattern, "gm"), replacement);
  }
  const isPatch = text.split("\n").every((line) => !line.trim() || line.startsWith("+"));
  return isPatch ? text.replace(/^\+/gm, "") : text;
}

const uncomment = (text) => text.replace(new RegExp(CPP.commentMarks, "gm"), " ");

function liveLines(lines) {
  const branches = [];
  return lines.filter((line) => {
    const words = line.slice(0, 4).map((token) => token.text);
    const directive = (words[0] === "#" && words[1]) || "";
    if (directive.startsWith("if") && branches.length < CPP.maxDepth) {
      branches.push({ 0: false, 1: true }[words.slice(2).join(" ")]);
    } else if (directive === "endif" && branches.length) {
      branches.pop();
    } else if (["else", "elif"].includes(directive) && typeof branches.at(-1) === "boolean") {
      branches.push(branches.pop() ? false : undefined);
    } else {
      return !branches.includes(false);
    }
    return false;
  });
}

function tokenize(text) {
  let lines = [[]];
  let line = 1;
  for (const [word, skipped] of text.matchAll(TOKEN)) {
    if (word === "\n") lines.push([]);
    else if (!skipped) lines.at(-1).push({ text: word, line });
    line += word.split("\n").length - 1;
  }
  lines = liveLines(lines);

  const macros = new Map();
  const disputed = new Set();
  for (const [hash, directive, name, ...body] of lines.map((l) => l.map((token) => token.text))) {
    if (hash !== "#" || directive !== "define" || !name) continue;
    if (!macros.has(name)) macros.set(name, body);
    if (macros.get(name).join(" ") !== body.join(" ")) disputed.add(name);
  }
  disputed.forEach((name) => macros.delete(name));

  const tokens = [];
  let work = 0;
  const expand = (token, active) => {
    work += active.length > 0;
    if (active.length > CPP.maxDepth || work > CPP.maxExpansion) {
      throw new InputError(`line ${token.line}: the macros expand too far`);
    }
    if (!macros.has(token.text) || active.includes(token.text)) return tokens.push(token);
    for (const word of macros.get(token.text)) {
      expand({ text: word, line: token.line }, [...active, token.text]);
    }
  };
  for (const words of lines) {
    if (words[0]?.text !== "#") words.forEach((token) => expand(token, []));
  }
  return tokens;
}

class Source {
  constructor(text) {
    this.tokens = tokenize(text);
    this.definitions = new Map();
    this.scopeEnds = new Map();
    this.partners = this.pairBrackets();
    this.findDefinitions();
  }

  text(index) {
    return this.tokens[index]?.text ?? "";
  }

  line(index) {
    return this.tokens[Math.min(index, this.tokens.length - 1)].line;
  }

  spell(start, end) {
    const words = this.tokens.slice(start, end).map((token) => token.text);
    const kept = words.filter((word) => word !== "typename" && word !== "template");
    return kept.join("").replace(/^::|\b(?:ck_tile|ck|std)::/g, "");
  }

  partner(index) {
    return this.partners.get(index) ?? null;
  }

  pairBrackets() {
    const partners = new Map();
    const waiting = new Map(Object.keys(CLOSERS).map((opener) => [opener, []]));
    this.tokens.forEach(({ text: word }, index) => {
      if (word === ";") waiting.forEach((starts) => starts.splice(0));
      else if (["?", "&&", "||"].includes(word)) waiting.set("<", []);
      else if (waiting.has(word)) waiting.get(word).push(index);
      const start = waiting.get(OPENERS[word])?.pop();
      if (index - start < CPP.longestBracket) partners.set(start, index).set(index, start);
    });
    return partners;
  }

  visible(name, at) {
    const found = this.definitions.get(name) ?? [];
    const given = found.filter((d) => d.isGiven);
    if (given.length) return given;
    const around = found.filter(
      (d) => d.scope < at && at < (this.scopeEnds.get(d.scope) ?? at + 1),
    );
    const innermost = around.reduce((most, d) => Math.max(most, d.scope), -1);
    return around.length ? around.filter((d) => d.scope === innermost) : found;
  }

  findDefinitions() {
    const scopes = [[-1, ""]];
    let parametersEnd = -1;
    this.tokens.forEach(({ text: word }, index) => {
      const before = this.text(index - 1);
      let [name, isGiven] = ["", false];
      if (word === "<" && before === "template") {
        parametersEnd = this.partner(index) ?? -1;
      } else if (word === "=" && before !== ">") {
        const start = this.nameStart(index);
        const lead = this.text(start - 1);
        name = this.spell(start, index);
        isGiven = scopes.length === 1 && !isName(lead) && lead !== ",";
      } else if (word === "{" && isName(before) && CPP.beforeName.includes(this.text(index - 2))) {
        name = this.text(index + 1) === "}" ? "" : before;
      }
      if (name) {
        const [scope, owner] = scopes.at(-1);
        const definition = {
          start: index + (word === "="),
          scope,
          isGiven,
          inTemplate: index < parametersEnd,
        };
        for (const key of owner ? [name, `${owner}::${name}`] : [name]) {
          if (!this.definitions.has(key)) this.definitions.set(key, []);
          this.definitions.get(key).push(definition);
        }
      }
      if (word === "{") {
        const isNamed = ["struct", "class", "namespace"].includes(this.text(index - 2));
        scopes.push([index, isNamed ? before : ""]);
      } else if (word === "}" && scopes.length > 1) {
        this.scopeEnds.set(scopes.pop()[0], index);
      }
    });
  }

  nameStart(end) {
    let at = end - 1;
    while (end - at < CPP.maxDepth) {
      const opener = [")", "]", ">"].includes(this.text(at)) ? this.partner(at) : null;
      if (opener !== null) at = opener - 1;
      else if (["::", "."].includes(this.text(at - 1)) && this.line(at - 1) === this.line(at))
        at -= 2;
      else break;
    }
    return Math.max(at, end - CPP.maxDepth, 0);
  }
}
