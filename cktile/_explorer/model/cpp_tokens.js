// Turns pasted C++ into tokens. Mirrors layout/cpp/tokens.py.

const CPP = DATA.cpp;
const TOKEN =
  /(\/\/[^\n]*|\/\*.*?(?:\*\/|$)|"[^"\n]*"|\\\n|[^\S\n]+)|\d(?:[\w.]|'(?=\d))*|[\p{L}\w]+|::|\.\.\.|\+\+|--|<<=|>>=|<<|[-+*/%&|^<=!]=|&&|\|\||./gsu;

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
  for (const { 0: word, 1: skipped, index } of text.matchAll(TOKEN)) {
    const followsSpace = /\s/.test(text[index - 1] ?? "");
    if (word === "\n") lines.push([]);
    else if (!skipped) lines.at(-1).push({ text: word, line, followsSpace });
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
      expand({ text: word, line: token.line, followsSpace: true }, [...active, token.text]);
    }
  };
  for (const words of lines) {
    if (words[0]?.text !== "#") words.forEach((token) => expand(token, []));
  }
  return tokens;
}
