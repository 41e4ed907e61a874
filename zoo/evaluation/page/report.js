// Draws the alignments a screenful at a time. Text goes in as text, never as markup.
const element = (id) => document.getElementById(id);
const utterances = JSON.parse(element("utterances").textContent);
const PAGE = 100;
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]$/u;
const rate = (x) => x.errors / Math.max(x.length, 1);
const ORDERS = {
  errors: (a, b) => b.errors - a.errors,
  rate: (a, b) => rate(b) - rate(a),
  seconds: (a, b) => b.seconds - a.seconds,
  id: (a, b) => (a.id < b.id ? -1 : 1),
};
const KINDS = {
  all: () => true,
  wrong: (x) => x.errors > 0,
  substitutions: (x) => x.spans.some((span) => Array.isArray(span) && span[0] && span[1]),
  deletions: (x) => x.spans.some((span) => Array.isArray(span) && !span[1]),
  insertions: (x) => x.spans.some((span) => Array.isArray(span) && !span[0]),
};
let chosen = [];

function make(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function searchable(x) {
  const side = (n) => x.spans.map((span) => (Array.isArray(span) ? span[n] : span)).filter(Boolean);
  const texts = [0, 1].flatMap((n) => [side(n).join(" "), side(n).join("")]);
  return (x.searchable ??= [x.id, ...x.tags, ...texts].join("\n").toLowerCase());
}

function row(x) {
  const text = Object.assign(make("td", ""), { dir: "auto" });
  for (const span of x.spans) {
    const parts = Array.isArray(span) ? [make("del", span[0]), make("ins", span[1])] : [make("span", span)];
    for (const part of parts.filter((part) => part.textContent)) {
      text.append(part, UNSPACED.test(part.textContent) ? "" : " ");
    }
  }
  const line = make("tr", "");
  const id = Object.assign(make("td", x.id, "id"), { title: x.tags.join("\n") });
  line.append(id, make("td", `${x.errors} / ${x.length}`, "number"), make("td", x.seconds || "", "number"), text);
  return line;
}

function more() {
  const rows = element("rows");
  rows.append(...chosen.slice(rows.children.length, rows.children.length + PAGE).map(row));
  element("count").textContent = `${rows.children.length} of ${chosen.length} shown`;
  element("more").hidden = rows.children.length >= chosen.length;
}

function choose() {
  const wanted = element("filter").value.trim().toLowerCase().replace(/:\s*(?=\D)/, ": ");
  chosen = utterances.filter((x) => KINDS[element("kind").value](x) && (!wanted || searchable(x).includes(wanted)));
  chosen.sort(ORDERS[element("order").value]);
  element("rows").replaceChildren();
  more();
}

element("controls").addEventListener("input", choose);
element("more").addEventListener("click", more);
choose();
