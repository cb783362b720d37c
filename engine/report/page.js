"use strict";
// Draws the examples. Users' text enters the document only as text nodes.

const PAGE = 10;
const HUES = [212, 150, 275, 22, 185, 325, 95, 245]; // yellow is kept for new words
const task = document.body.dataset.task;
const cards = JSON.parse(document.getElementById("data").textContent);
const filters = document.getElementById("filters");
const hues = new Map();
const ruler = document.createElement("canvas").getContext("2d");
const family = getComputedStyle(document.body).fontFamily;

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) if (value != null) node.setAttribute(name, value);
  node.append(...children.filter((child) => child != null));
  return node;
}
const html = (name, attributes = {}, ...children) => fill(document.createElement(name), attributes, children);
const svg = (name, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);
const classes = (flags) => Object.keys(flags).filter((name) => flags[name]).join(" ");
const plural = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const visible = (text) =>
  text.replace(/[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
const quoted = (words) => html("q", {}, visible(words.join(" ").replace(/(?<=\p{sc=Han}) (?=\p{sc=Han})/gu, "")));

function hue(type) {
  if (!hues.has(type)) hues.set(type, HUES[hues.size % HUES.length]);
  return hues.get(type);
}

const isWrong = (side, i) => i != null && side.expected?.[i] != null && side.expected[i] !== side.answers?.[i];
const isEdited = (card, [a, b]) => card.before.words[a] !== card.after.words[b];
const isJudged = (card) => Boolean(card.before.answers && card.after.answers);

// An attack on entities is out to change answers, and one on a parser or a tagger to make them wrong.
const seeksErrors = (card) => task !== "ner" && Boolean(card.after.expected);
const isFresh = (card, [a, b]) => isWrong(card.after, b) && !isWrong(card.before, a);
const differs = (card, [a, b]) => a != null && b != null && card.before.answers[a] !== card.after.answers[b];
const isDamage = (card, pair) => isJudged(card) && (seeksErrors(card) ? isFresh : differs)(card, pair);

function cell(card, pair, late) {
  const side = late ? card.after : card.before, i = pair[+late];
  if (i == null) return html("div", { class: "cell" });
  const tag = side.answers?.[i], edited = isEdited(card, pair), wrong = isWrong(side, i);
  const entity = task === "ner" && tag != null && tag !== "O";
  const continues = (j) => side.answers[j]?.[0] === "I" && side.answers[j].slice(2) === side.answers[j - 1]?.slice(2);
  const look = { word: true, new: edited && late, gone: edited && !late, entity };
  const ends = entity ? { opens: !continues(i), closes: !continues(i + 1) } : {};
  const style = entity ? `--hue:${hue(tag.slice(2))}` : null;
  const word = html("span", { class: classes({ ...look, ...ends }), style }, visible(side.words[i]));
  if (tag == null) return html("div", { class: "cell" }, word);
  const changed = late && isJudged(card) && (isDamage(card, pair) || (!edited && differs(card, pair)));
  const marks = classes({ tag: true, outside: task === "ner" && !entity, wrong, changed, right: tag === side.expected?.[i] });
  const title = wrong ? `By ${side.by}: ${side.expected[i]}` : null;
  return html("div", { class: "cell" }, word, html("span", { class: marks, title }, visible(tag)));
}

function tags(card) {
  const gutter = card.pairs.flatMap(() => [html("div", {}, "Before"), html("div", {}, "After")]);
  const columns = card.pairs.map((pair) => html("div", { class: "column" }, cell(card, pair, false), cell(card, pair, true)));
  const labels = html("div", { class: "gutter", "aria-hidden": true }, ...gutter);
  return html("div", { class: classes({ aligned: true, bare: !isJudged(card) }) }, labels, ...columns);
}

function measure(text, font) {
  ruler.font = `${font} ${family}`;
  return ruler.measureText(visible(text ?? "")).width;
}

// An arc stands one level above the highest shorter arc that it overlaps, so that crossing arcs stay apart too.
function levelled(heads) {
  const arcs = heads.map((head, i) => ({ i, head: head - 1, level: 1 }));
  const inner = arcs.filter((arc) => arc.head >= 0), gaps = heads.map(() => 0);
  for (const arc of inner.sort((a, b) => Math.abs(a.i - a.head) - Math.abs(b.i - b.head))) {
    const low = Math.min(arc.i, arc.head), high = Math.max(arc.i, arc.head);
    arc.level = 1 + Math.max(0, ...gaps.slice(low, high));
    gaps.fill(arc.level, low, high);
  }
  const top = 1 + Math.max(0, ...gaps);
  for (const arc of arcs) if (arc.head < 0) arc.level = top;
  return { arcs, top };
}

function arc({ i, head, level }, side, xs, base, up, fresh) {
  const to = xs[i], y = base + up * (4 + 15 * level), turn = Math.sign(to - xs[head]) || 1;
  const from = head < 0 ? to : xs[head] + (head === i ? -12 : turn * Math.max(3, 11 - 2 * level));
  const bend = Math.min(8, Math.abs(to - from) / 2);
  const line = head < 0
    ? `M${to} ${y}V${base + up * 4}`
    : `M${from} ${base}V${y - up * bend}q0 ${up * bend} ${turn * bend} ${up * bend}H${to - turn * bend}`
      + `q${turn * bend} 0 ${turn * bend} ${-up * bend}V${base + up * 4}`;
  const wrong = isWrong(side, i), right = side.words[side.expected?.[i] - 1] ?? "the root";
  return svg(
    "g",
    { class: classes({ arc: true, below: up > 0, wrong, fresh }) },
    wrong ? svg("title", {}, `By ${side.by}, the head of ${side.words[i]} is ${right}`) : null,
    svg("path", { d: line }),
    svg("path", { class: "tip", d: `M${to} ${base}l-3.5 ${up * 6}h7z` }),
    svg("text", { x: (from + to) / 2, y: y + 3 }, visible(side.relations?.[i] ?? (head < 0 ? "root" : ""))),
  );
}

// The two trees mirror each other about their words, so that a word has one column.
function trees(card) {
  const sides = [card.before, card.after], xs = [[], []], centres = [];
  const [above, below] = sides.map((side) => levelled(side.answers));
  const middle = 15 * above.top + 42, height = middle + 15 * below.top + 44;
  let width = 0;
  for (const pair of card.pairs) {
    const words = sides.map((side, s) => measure(side.words[pair[s]], "650 15px") + 14);
    const size = Math.max(30, ...words, ...sides.map((side, s) => measure(side.relations?.[pair[s]], "10px") + 20));
    pair.forEach((i, s) => i != null && (xs[s][i] = width + size / 2));
    centres.push(width + size / 2);
    width += size;
  }
  const fresh = new Set(card.pairs.filter((pair) => isDamage(card, pair)).map((pair) => pair[1]));
  const words = card.pairs.flatMap((pair, column) => pair.flatMap((i, s) => {
    if (i == null) return [];
    const x = centres[column], y = middle + (s ? 19 : -8), edited = isEdited(card, pair);
    const size = measure(sides[s].words[i], "650 15px") + 10;
    const mark = edited && s ? svg("rect", { x: x - size / 2, y: y - 16, width: size, height: 22, rx: 5 }) : null;
    return [mark, svg("text", { x, y, class: edited ? ["gone", "new"][s] : null }, visible(sides[s].words[i]))];
  }));
  const drawing = svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}` },
    ...above.arcs.map((it) => arc(it, card.before, xs[0], middle - 26, -1, false)),
    ...below.arcs.map((it) => arc(it, card.after, xs[1], middle + 28, 1, fresh.has(it.i))),
    ...words,
  );
  const labels = html("div", { class: "sides", "aria-hidden": true }, html("div", {}, "Before"), html("div", {}, "After"));
  const style = `--width:${width}px;--middle:${(100 * middle) / height}%`;
  return html("div", { class: "tree" }, html("div", { style }, labels, drawing));
}

function story(card) {
  const edited = card.pairs.filter((pair) => isEdited(card, pair)), [a, b] = edited[0] ?? [];
  const old = quoted([card.before.words[a]]), fresh = quoted([card.after.words[b]]);
  const edit = edited.length !== 1 ? [`Editing ${plural(edited.length, "word")}`]
    : a == null ? ["Inserting ", fresh] : b == null ? ["Deleting ", old] : ["Replacing ", old, " with ", fresh];
  if (!isJudged(card)) return [...edit, "."];
  if (card.criterion === 2) {
    return [...edit, " gives it a tag that changes when ", quoted(card.before.words.slice(...card.entity)), " is masked."];
  }
  if (!card.damage) return [...edit, " adds to the model's errors."];
  const answers = plural(card.damage, task === "parse" ? "arc" : "tag");
  return [...edit, seeksErrors(card) ? ` makes ${answers} wrong.` : ` changes ${answers}.`];
}

function article(card) {
  const scores = Object.entries(card.scores).map(([name, value]) => `${name} ${value.toFixed(2)}`);
  const about = [...scores, card.verdict, card.id && visible(card.id), `row ${card.row}`];
  const heading = html("p", {}, html("span", {}, ...story(card)), html("small", {}, about.filter(Boolean).join(" · ")));
  return html("article", {}, heading, task === "parse" && isJudged(card) ? trees(card) : tags(card));
}

const ORDERS = {
  input: () => 0,
  short: (a, b) => a.pairs.length - b.pairs.length,
  damage: (a, b) => b.damage - a.damage,
};
let matching = [];

// A search that starts with + is for exactly that new word.
function search() {
  const { words, type, kind, order } = Object.fromEntries(new FormData(filters));
  const terms = words.toLowerCase().split(/\s+/).filter(Boolean);
  const exact = words.length > 1 && words[0] === "+" ? words.slice(1) : null;
  matching = cards
    .filter((card) => (exact ? card.added.includes(exact) : terms.every((term) => card.text.includes(term))))
    .filter((card) => (!type || card.types.includes(type)) && (!kind || card.kinds.includes(kind)))
    .sort(ORDERS[order]);
  const total = cards.length.toLocaleString("en");
  const shown = matching.length < cards.length ? `${matching.length.toLocaleString("en")} of ${total}` : total;
  document.getElementById("shown").textContent = cards.length ? shown : "none";
  document.getElementById("cards").replaceChildren();
  showMore();
}

function showMore() {
  const list = document.getElementById("cards"), drawn = list.children.length;
  const articles = matching.slice(drawn, drawn + PAGE).map(article);
  list.append(...articles);
  for (const tip of articles.flatMap((it) => it.querySelector(".fresh .tip") ?? [])) {
    const tree = tip.closest(".tree"), x = tip.getBoundingClientRect().x - tree.getBoundingClientRect().x;
    if (x > tree.clientWidth - 30) tree.scrollLeft = x - tree.clientWidth / 2;
  }
  document.getElementById("next").hidden = list.children.length === matching.length;
}

for (const card of cards) {
  const sides = [card.before, card.after];
  const labels = sides.flatMap((side) => (task === "parse" ? side.relations : side.answers) ?? []);
  // Words are also joined without spaces, as Chinese is written.
  const texts = sides.flatMap((side) => [side.words.join(" "), side.words.join("").replace(/[!-~]+/g, " ")]);
  card.text = [...texts, ...labels, card.id].join(" ").toLowerCase();
  card.added = card.pairs.filter((pair) => isEdited(card, pair)).map((pair) => card.after.words[pair[1]]);
  card.damage = card.pairs.filter((pair) => isDamage(card, pair)).length;
  card.verdict = card.criterion ? `Criterion ${card.criterion}` : { true: "Strict", false: "Possible label shift" }[card.strict];
  card.kinds = card.verdict ? [card.verdict] : card.edits;
}
for (const [name, key] of [["type", "types"], ["kind", "kinds"]]) {
  const choices = [...new Set(cards.flatMap((card) => card[key]))].filter(Boolean).sort();
  filters.elements[name].append(...choices.map((choice) => html("option", { value: choice }, visible(choice))));
  filters.elements[name].hidden = choices.length < 2;
}
for (const chip of document.querySelectorAll("[data-word]")) {
  chip.addEventListener("click", () => {
    filters.reset();
    filters.elements.words.value = `+${chip.dataset.word}`;
    search();
    document.getElementById("examples").scrollIntoView();
  });
}
filters.addEventListener("input", search);
filters.addEventListener("submit", (event) => event.preventDefault());
document.getElementById("next").addEventListener("click", showMore);
search();
