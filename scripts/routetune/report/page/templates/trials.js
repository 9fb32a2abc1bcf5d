"use strict";
// Names reach the page only through textContent, so none can become markup.

const ROWS_A_PAGE = 15;
const KNOBS_SHOWN = 3;
const [INDEX, STATUS, TIME, SPEEDUP, LOSS, CHANGES, ROLE, REASON] = [0, 2, 3, 4, 5, 8, 9, 10];
const RANKS = [
  "winner", "default", "applied",
  "ok", "ruled out", "inaccurate", "one part", "failed", "timeout", "skipped",
];
const CANNOT_WIN = ["ruled out", "one part"]; // these are `ok` in the summary and in trials.csv
const TERMS = new RegExp(`(?:${RANKS.join("|")})(?!\\S)|\\S+`, "g");
const NUMBERS = /^(?:trials?)?[\s,#]*\d[\d\s,#]*$/;

function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function figure(value, column) {
  if (value === null) return "—";
  if (column < STATUS) return String(value);
  if (column === SPEEDUP) return `${value.toFixed(2)}x`;
  if (column === LOSS && value && Math.abs(value) < 1e-3) return value.toExponential(2);
  return String(Number(value.toPrecision(column === TIME ? 4 : 3)));
}

function statusOf(trial) {
  return (trial[STATUS] === "ok" && trial[ROLE]) || trial[STATUS];
}

function isOk(trial) {
  return trial[STATUS] === "ok" || CANNOT_WIN.includes(trial[STATUS]);
}

// Numbers alone are trials' numbers. A status stands only for itself, so "ok" is not in "token".
function matching(query) {
  const text = query.trim().toLowerCase();
  if (NUMBERS.test(text)) {
    const numbers = new Set(text.match(/\d+/g).map(Number));
    return (trial) => numbers.has(trial[INDEX]);
  }
  const tests = (text.match(TERMS) ?? []).map((term) => {
    if (term === "ok") return isOk;
    if (RANKS.includes(term)) return (trial) => term === trial[STATUS] || term === trial[ROLE];
    return (trial) => `${trial[CHANGES]} ${trial[REASON]}`.toLowerCase().includes(term);
  });
  return (trial) => tests.every((test) => test(trial));
}

// A missing figure sorts last in either direction.
function by(column, direction) {
  const key = (trial) => (column === STATUS ? RANKS.indexOf(statusOf(trial)) : trial[column]);
  return (one, other) => {
    const [a, b] = [key(one), key(other)];
    return (a === null) - (b === null) || direction * ((a > b) - (a < b));
  };
}

function changesOf(trial, whole) {
  const cell = element("div", "changes");
  const plain = trial[ROLE] === "applied" ? "the policy's route" : "the default route";
  const knobs = (trial[CHANGES] || plain).split(/ (?=-)/);
  const room = whole || knobs.length <= KNOBS_SHOWN + 1 ? knobs.length : KNOBS_SHOWN;
  const spelt = (some) => some.flatMap((knob) => [element("code", "", knob), " "]);
  cell.append(...spelt(knobs.slice(0, room)));
  if (room < knobs.length) {
    const summary = element("summary", "", `and ${knobs.length - room} more`);
    cell.appendChild(element("details", "more")).append(summary, ...spelt(knobs.slice(room)));
  }
  return cell;
}

function rowOf(trial, titles, whole) {
  const row = document.createElement("tr");
  trial.slice(0, CHANGES).forEach((value, column) => {
    const cell = row.insertCell();
    cell.dataset.title = titles[column];
    if (column === STATUS) {
      const status = statusOf(trial);
      if (isOk(trial) && status !== "ok") cell.append("ok ");
      cell.append(element("span", `tag ${status}`, status));
    } else {
      cell.className = value === null ? "n absent" : "n";
      cell.textContent = figure(value, column);
    }
  });
  row.insertCell().append(changesOf(trial, whole), element("small", "", trial[REASON]));
  return row;
}

function setUpTrials(section) {
  const find = (selector) => section.querySelector(selector);
  // Sorting is stable, so the fastest come first among equals.
  const trials = JSON.parse(find("script").textContent).sort(by(TIME, 1));
  const headings = [...section.querySelectorAll("th")];
  const titles = headings.map((heading) => heading.textContent.trim());
  const count = (some) => some.length.toLocaleString("en");
  const exists = (start) => start >= 0 && start < shown.length;
  let [column, direction, first, shown] = [STATUS, 1, 0, trials];

  function fill(some, caption, whole) {
    const rows = document.createDocumentFragment();
    some.forEach((trial) => rows.append(rowOf(trial, titles, whole)));
    find("tbody").replaceChildren(rows);
    find("output").textContent = caption;
  }

  function draw() {
    const page = shown.slice(first, first + ROWS_A_PAGE);
    const range = `${first + 1} to ${first + page.length} of ${count(shown)}`;
    fill(page, page.length ? range : "No trial matches", false);
    // A button that is really disabled would drop the keyboard's focus on the last page.
    find("[name=previous]").setAttribute("aria-disabled", !exists(first - ROWS_A_PAGE));
    find("[name=next]").setAttribute("aria-disabled", !exists(first + ROWS_A_PAGE));
  }

  function select() {
    shown = trials.filter(matching(find("input").value)).sort(by(column, direction));
    first = 0;
    headings.forEach((heading) => heading.removeAttribute("aria-sort"));
    headings[column].setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    draw();
  }

  function turn(pages) {
    if (!exists(first + pages * ROWS_A_PAGE)) return;
    first += pages * ROWS_A_PAGE;
    draw();
  }

  headings.forEach((heading, at) => {
    heading.onclick = () => {
      [column, direction] = [at, at === column ? -direction : 1];
      select();
    };
  });
  find("input").oninput = select;
  find("[name=previous]").onclick = () => turn(-1);
  find("[name=next]").onclick = () => turn(1);
  select();
  return {
    draw,
    drawAll: () => fill([...trials].sort(by(column, direction)), `All ${count(trials)}`, true),
    filter(words) {
      find("input").value = words;
      select();
    },
  };
}
