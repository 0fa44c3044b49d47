// Only one page of rows is ever in the document, so the table stays quick however many tests there are.
const PAGE_ROWS = 100;
const element = (id) => document.getElementById(id);
const { rows, texts } = JSON.parse(element("test-data").textContent);
const lowerTexts = texts.map((text) => text.toLowerCase());
const tests = rows.map(([name, outcome, seconds, phase, message]) => (
  { name, lowerName: name.toLowerCase(), outcome: texts[outcome], seconds, phase, message }
));
const rank = { failed: 0, flaky: 1, excused: 2, skipped: 3, passed: 4 };
const orders = {
  outcome: (a, b) => rank[a.outcome] - rank[b.outcome],
  time: (a, b) => b.seconds - a.seconds,
  name: (a, b) => (a.name > b.name) - (a.name < b.name),
};
let sorted = [];
let matching = [];
let first = 0;

function sort() {
  sorted = tests.slice().sort(orders[element("order").value]);
  filter();
}

function filter() {
  const words = element("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const outcome = element("outcome").value;
  const has = (test, word) => (
    test.lowerName.includes(word) || lowerTexts[test.message].includes(word) || lowerTexts[test.phase].includes(word)
  );
  matching = sorted.filter((test) => (!outcome || test.outcome === outcome) && words.every((word) => has(test, word)));
  show(0);
}

function show(start) {
  first = start;
  const page = matching.slice(first, first + PAGE_ROWS);
  element("rows").replaceChildren(...page.map(row));
  element("shown").textContent = page.length
    ? `${(first + 1).toLocaleString()} to ${(first + page.length).toLocaleString()} of ${matching.length.toLocaleString()}`
    : "No test matches";
  element("previous").disabled = first === 0;
  element("next").disabled = first + PAGE_ROWS >= matching.length;
}

function row(test) {
  const line = document.createElement("tr");
  const cells = [
    [test.outcome, `word ${test.outcome}`],
    [`${test.seconds.toFixed(2)} s`, "short"],
    [texts[test.phase], "short"],
    [test.name, ""],
    [texts[test.message], ""],
  ];
  for (const [textContent, className] of cells) {
    Object.assign(line.insertCell(), { textContent, className });
  }
  return line;
}

element("search").oninput = filter;
element("outcome").onchange = filter;
element("order").onchange = sort;
element("previous").onclick = () => show(first - PAGE_ROWS);
element("next").onclick = () => show(first + PAGE_ROWS);
sort();
