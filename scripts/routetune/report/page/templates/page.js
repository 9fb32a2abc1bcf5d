"use strict";
// Names reach the page only through textContent, so none can become markup.

const ROWS_A_PAGE = 15;
const [STATUS, TIME, SPEEDUP, LOSS, CHANGES, ROLE, REASON] = [2, 3, 4, 5, 8, 9, 10];
const RANKS = [
  "winner", "default", "ok", "ruled out", "inaccurate", "one part", "failed", "timeout", "skipped",
];

function element(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function figure(value, column) {
  if (value === null) return "—";
  if (column < STATUS) return String(value);
  if (column === SPEEDUP) return `${value.toFixed(2)}x`;
  if (column === LOSS && value && Math.abs(value) < 1e-3) return value.toExponential(1);
  return String(Number(value.toPrecision(column === TIME ? 4 : 3)));
}

function statusOf(trial) {
  return (trial[STATUS] === "ok" && trial[ROLE]) || trial[STATUS];
}

// A missing figure sorts last in either direction.
function by(column, direction) {
  const key = (trial) => (column === STATUS ? RANKS.indexOf(statusOf(trial)) : trial[column]);
  return (one, other) => {
    const [a, b] = [key(one), key(other)];
    return (a === null) - (b === null) || direction * ((a > b) - (a < b));
  };
}

function rowOf(trial) {
  const row = document.createElement("tr");
  trial.slice(0, CHANGES).forEach((value, column) => {
    if (column !== STATUS) return row.append(element("td", "n", figure(value, column)));
    const status = statusOf(trial);
    row.insertCell().append(element("span", `tag ${status}`, status));
  });
  const changes = element("code", "changes", trial[CHANGES] || "the default route");
  changes.onclick = () => changes.classList.add("whole");
  row.insertCell().append(changes, element("small", "", trial[REASON]));
  return row;
}

function setUpTrials(section) {
  const find = (selector) => section.querySelector(selector);
  // Sorting is stable, so the fastest come first among equals.
  const trials = JSON.parse(find("script").textContent).sort(by(TIME, 1));
  const headings = [...section.querySelectorAll("th")];
  let [column, direction, first, shown] = [STATUS, 1, 0, trials];

  function draw() {
    const page = shown.slice(first, first + ROWS_A_PAGE);
    const range = `${first + 1} to ${first + page.length} of ${shown.length.toLocaleString("en")}`;
    find("tbody").replaceChildren(...page.map(rowOf));
    find("output").textContent = page.length ? range : "No trial matches";
    find("[name=previous]").disabled = first === 0;
    find("[name=next]").disabled = first + ROWS_A_PAGE >= shown.length;
  }

  function select() {
    const words = find("input").value.toLowerCase().split(/\s+/).filter(Boolean);
    const matches = (trial) => {
      const text = [trial[STATUS], ...trial.slice(CHANGES)].join(" ").toLowerCase();
      return words.every((word) => text.includes(word));
    };
    shown = (words.length ? trials.filter(matches) : [...trials]).sort(by(column, direction));
    first = 0;
    headings.forEach((heading) => heading.removeAttribute("aria-sort"));
    headings[column].setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    draw();
  }

  function turn(pages) {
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
}

function setUpCopy(button) {
  button.hidden = false;
  button.onclick = async () => {
    const code = button.previousElementSibling;
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code); // a page served over plain HTTP has no clipboard
      button.textContent = "Selected";
    }
  };
}

function openLinkedStudy() {
  const study = document.getElementById(decodeURIComponent(location.hash.slice(1)));
  if (study) study.open = true;
}

document.querySelectorAll(".trials").forEach(setUpTrials);
document.querySelectorAll(".code button").forEach(setUpCopy);
addEventListener("hashchange", openLinkedStudy);
openLinkedStudy();
