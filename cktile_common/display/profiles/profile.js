// Marks a source line and its instructions together, and brings the other side into view.
const source = document.getElementById("source");
const code = document.getElementById("code");

function reveal(pane, row) {
  if (row) pane.scrollTop = row.offsetTop - pane.clientHeight / 3;
}

function choose(row) {
  for (const old of document.querySelectorAll("tr.chosen")) old.classList.remove("chosen");
  const same = `tr[data-line="${row.dataset.line}"]`;
  for (const each of document.querySelectorAll(same)) each.classList.add("chosen");
  if (code.contains(row)) reveal(source, source.querySelector(same));
  else reveal(code, code.querySelector(`${same}.looped`) ?? code.querySelector(same));
}

function onChoice(event) {
  if (event.type === "keydown" && event.key !== "Enter") return;
  const row = event.target.closest("tr[data-line]");
  const link = event.target.closest('a[href^="#at-"]');
  if (row) choose(row);
  if (link) {
    event.preventDefault(); // In a notebook's frame, the link would load the notebook itself.
    const target = document.getElementById(link.getAttribute("href").slice(1));
    if (!target) return;
    choose(target);
    target.classList.add("chosen");
    code.scrollIntoView({ block: "nearest" });
    reveal(code, target);
  }
}

if (code) {
  document.addEventListener("click", onChoice);
  document.addEventListener("keydown", onChoice);
  reveal(code, code.querySelector("tr.looped"));
}
