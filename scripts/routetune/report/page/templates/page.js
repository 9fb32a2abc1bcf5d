
const tables = new Map(
  [...document.querySelectorAll(".trials")].map((section) => [section, setUpTrials(section)]),
);
let foldedOnScreen = null; // while the page is being printed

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

// An address is #study-NAME, or #trials-NAME/WORDS for a table with those words in its filter.
function placeOf(hash) {
  try {
    const [, id, words = ""] = hash.match(/^#(trials-.*)\/(.*)$/) ?? [hash, hash.slice(1)];
    return [document.getElementById(decodeURIComponent(id)), decodeURIComponent(words)];
  } catch {
    return []; // someone has mistyped the address
  }
}

// The study unfolds first, since the page may be too short to scroll to it until then.
function go(hash) {
  const [place, words] = placeOf(hash);
  if (!place) return;
  const study = place.closest(".study");
  if (study) study.open = true;
  tables.get(place)?.filter(words);
  place.scrollIntoView();
  place.querySelector("summary, input").focus({ preventScroll: true });
}

// Paper has everything, whatever is folded, filtered or on a later page of a table.
function setPrinting(printing) {
  if (printing === (foldedOnScreen !== null)) return;
  const folded = foldedOnScreen ?? document.querySelectorAll("details:not([open])");
  folded.forEach((details) => (details.open = printing));
  tables.forEach((table) => (printing ? table.drawAll() : table.draw()));
  foldedOnScreen = printing ? folded : null;
}

document.querySelectorAll(".code button").forEach(setUpCopy);
addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (link.hash !== location.hash) history.pushState(null, "", link.hash);
  go(link.hash);
});
addEventListener("hashchange", () => go(location.hash));
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
matchMedia("print").onchange = (media) => setPrinting(media.matches);
go(location.hash);
