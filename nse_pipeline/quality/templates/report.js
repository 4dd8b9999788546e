"use strict";

const filter = document.getElementById("filter");

function applyFilter() {
  const [severity, check, search] = ["severity", "check", "search"].map(
    (id) => document.getElementById(id).value,
  );
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const filtering = Boolean(severity || check || words.length);
  let listed = 0;
  let matches = 0;
  for (const group of document.querySelectorAll("details")) {
    const wanted =
      (!severity || group.dataset.severity === severity) &&
      (!check || group.dataset.check === check);
    let found = 0;
    for (const row of group.querySelectorAll(".finding")) {
      const text = row.textContent.toLowerCase();
      row.hidden = !wanted || !words.every((word) => text.includes(word));
      found += row.hidden ? 0 : 1;
      listed += 1;
    }
    // A group that was cut short stays in view, as a match may be among those left out.
    group.hidden = !found && !(wanted && group.querySelector(".more"));
    group.open = filtering || group.dataset.severity === "error";
    matches += found;
  }
  document.getElementById("matches").value = filtering
    ? `${matches} of ${listed} listed match`
    : `${listed} listed`;
}

if (filter) {
  filter.hidden = false;
  filter.addEventListener("input", applyFilter);
  applyFilter();
}
