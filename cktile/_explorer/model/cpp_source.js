// The brackets, functions, branches and definitions of pasted C++. Mirrors layout/cpp/source.py.

const CLOSERS = { "(": ")", "[": "]", "{": "}", "<": ">" };
const OPENERS = { ")": "(", "]": "[", "}": "{", ">": "<" };
const TOP = -1;

class Source {
  constructor(text) {
    this.tokens = tokenize(text);
    this.definitions = new Map();
    this.changes = new Map();
    this.scopeOf = [];
    this.scopeEnds = new Map();
    this.functions = new Map([[TOP, ""]]);
    this.partners = this.pairBrackets();
    this.findScopes();
    this.findDefinitions();
    this.guards = this.findGuards();
  }

  text(index) {
    return this.tokens[index]?.text ?? "";
  }

  line(index) {
    return this.tokens[Math.min(index, this.tokens.length - 1)].line;
  }

  find(...words) {
    return range(this.tokens.length).filter((index) => words.includes(this.text(index)));
  }

  spell(start, end) {
    const words = this.tokens.slice(start, end).map((token) => token.text);
    const kept = words.filter((word) => word !== "typename" && word !== "template");
    return kept.join("").replace(/^::|\b(?:ck_tile|ck|std)::/g, "");
  }

  quote(opener) {
    const inside = this.tokens.slice(opener + 1, this.partner(opener) ?? opener);
    const words = inside.map((token) => (token.followsSpace ? " " : "") + token.text).join("");
    return words.replace(/\b(?:ck_tile|std)::/g, "").replace(/^[ ,]+|[ ,]+$/g, "");
  }

  partner(index) {
    return this.partners.get(index) ?? null;
  }

  functionAt(index) {
    return this.functions.get(this.scopeOf[index]);
  }

  encloses(scope, index) {
    return scope < index && index < (this.scopeEnds.get(scope) ?? index + 1);
  }

  visible(name, at) {
    const found = this.definitions.get(name) ?? [];
    const given = found.filter((d) => d.isGiven);
    if (given.length) return given;
    const around = found.filter((d) => this.encloses(d.scope, at));
    const innermost = around.reduce((most, d) => Math.max(most, d.scope), TOP);
    if (around.length) return around.filter((d) => d.scope === innermost);
    return found.filter((d) => !this.functions.get(d.scope));
  }

  guardsAt(index) {
    return this.guards.filter((guard) => guard.first <= index && index <= guard.last);
  }

  nameStart(end) {
    let at = end - 1;
    while (end - at < CPP.maxDepth) {
      const opener = [")", "]", ">"].includes(this.text(at)) ? this.partner(at) : null;
      if (opener !== null) at = opener - 1;
      else if (this.text(at - 1) === "template" && this.text(at - 2) === "::") at -= 3;
      else if (["::", "."].includes(this.text(at - 1)) && this.line(at - 1) === this.line(at))
        at -= 2;
      else break;
    }
    return Math.max(at, end - CPP.maxDepth, 0);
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

  findScopes() {
    const scopes = [TOP];
    this.tokens.forEach(({ text: word }, index) => {
      this.scopeOf.push(scopes.at(-1));
      if (word === "{") {
        this.functions.set(index, this.functions.get(scopes.at(-1)) || this.functionName(index));
        scopes.push(index);
      } else if (word === "}" && scopes.length > 1) {
        this.scopeEnds.set(scopes.pop(), index);
      }
    });
  }

  functionName(brace) {
    const closer = brace - 1 - ["const", "noexcept"].includes(this.text(brace - 1));
    const opener = this.text(closer) === ")" ? this.partner(closer) : null;
    const name = opener === null ? "" : this.text(opener - 1);
    if (name === ")") return "operator()";
    return isName(name) && !CPP.notFunctions.includes(name) ? name : "";
  }

  findGuards() {
    const [guards, count] = [[], this.tokens.length];
    const [semicolons, ends] = [0, 1].map(() => Array(count + 2).fill(count));
    for (let index = count - 1; index >= 0; index--) {
      const word = this.text(index);
      const closer = word === "{" ? (this.scopeEnds.get(index) ?? count) : index;
      semicolons[index] = word === ";" || word === "}" ? index : semicolons[closer + 1];
      ends[index] = word === "{" ? closer : semicolons[index];
      const condition = index + 1 + (this.text(index + 1) === "constexpr");
      const end = word === "if" && this.text(condition) === "(" && this.partner(condition);
      if (!end) continue;
      const last = (ends[index] = ends[end + 1]);
      guards.push({ condition, holds: true, first: end + 1, last });
      if (this.text(last + 1) === "else") {
        ends[index] = ends[last + 2];
        guards.push({ condition, holds: false, first: last + 2, last: ends[index] });
      }
    }
    if (guards.length > CPP.maxBranches) {
      throw new InputError(
        `the text has over ${CPP.maxBranches} branches; paste only one function`,
      );
    }
    return guards.sort((a, b) => a.first - b.first);
  }

  findDefinitions() {
    let [parametersEnd, templateScope] = [-1, TOP];
    this.tokens.forEach(({ text: word }, index) => {
      const [before, scope] = [this.text(index - 1), this.scopeOf[index]];
      const inTemplate = index < parametersEnd;
      if (word === "<" && before === "template") {
        parametersEnd = this.partner(index) ?? -1;
        templateScope = this.templateScope(index);
      } else if (CPP.changes.includes(word)) {
        const isPrefix = ["++", "--"].includes(word) && !isName(before);
        this.noteChange(isPrefix ? this.text(index + 1) : before, index);
      } else if (word === "=" && before !== ">") {
        const start = this.nameStart(index);
        const [name, lead] = [this.spell(start, index), this.text(start - 1)];
        const isGiven = scope === TOP && !isName(lead) && lead !== ",";
        if (scope !== TOP && [";", "{", "}", ")", "else"].includes(lead)) {
          this.noteChange(name, index);
        }
        const knownIn = inTemplate ? templateScope : scope;
        this.add(name, { start: index + 1, scope: knownIn, inTemplate, isGiven });
      } else if (word === "{" && isName(before) && CPP.beforeName.includes(this.text(index - 2))) {
        if (this.text(index + 1) === "}") return;
        this.add(before, { start: index, scope, inTemplate, isGiven: false });
      }
    });
  }

  templateScope(opener) {
    const end = this.partner(opener) ?? opener;
    for (let index = end; index < end + CPP.maxDepth; index++) {
      if (this.text(index) === "{") return index;
      if ([";", "="].includes(this.text(index))) break;
    }
    return this.scopeOf[opener];
  }

  add(name, definition) {
    const { scope } = definition;
    const isMember = ["struct", "class", "namespace"].includes(this.text(scope - 2));
    for (const key of isMember ? [name, `${this.text(scope - 1)}::${name}`] : [name]) {
      if (!this.definitions.has(key)) this.definitions.set(key, []);
      this.definitions.get(key).push(definition);
    }
  }

  noteChange(name, index) {
    const recent = (this.definitions.get(name) ?? []).slice(1 - CPP.maxDepth);
    const definition = recent.findLast((d) => this.encloses(d.scope, index) && !d.isGiven);
    if (definition && !this.changes.has(definition)) this.changes.set(definition, index);
  }
}
