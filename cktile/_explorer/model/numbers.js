// Small integer helpers.

/** A fault in what the user typed. Its message is shown as it is. */
class InputError extends Error {}

const range = (count) => Array.from({ length: count }, (_, i) => i);
const product = (values) => values.reduce((a, b) => a * b, 1);
const sum = (values) => values.reduce((a, b) => a + b, 0);
const gcd = (a, b) => (b ? gcd(b, a % b) : Math.abs(a));
const divide = (a, b) => Math.trunc(a / b) + 0; // Adding 0 turns -0 into 0.
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
const distinct = (values) => [...new Set(values)].sort((a, b) => a - b);
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** Row-major digits: the last is the fastest. */
function digitsOf(value, lengths) {
  const digits = [];
  for (let i = lengths.length - 1; i >= 0; i--) {
    digits[i] = value % lengths[i];
    value = Math.floor(value / lengths[i]);
  }
  return digits;
}

const flatten = (digits, lengths) => digits.reduce((n, digit, i) => n * lengths[i] + digit, 0);

/** "lane 3", "lanes 0-7" or "lanes 0-3, 20-23". */
function spellNumbers(noun, values) {
  const numbers = distinct(values);
  const runs = [];
  for (const n of numbers) {
    if (runs.at(-1)?.[1] === n - 1) runs.at(-1)[1] = n;
    else runs.push([n, n]);
  }
  const words = runs.map(([first, last]) => (first === last ? first : `${first}-${last}`));
  const shown = words.length > 8 ? [...words.slice(0, 3), "…", words.at(-1)] : words;
  return `${noun}${numbers.length > 1 ? "s" : ""} ${shown.join(", ")}`;
}
