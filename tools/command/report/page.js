"use strict";
// Names and messages come from files that anyone may have written, so all goes in as textContent.
const data = JSON.parse(document.getElementById("data").textContent);
const $ = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");
const sum = (values) => values.reduce((a, b) => a + b, 0);
const PAGE = 100;

function add(parent, tag, text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  return element;
}

function showTotals() {
  const total = (label, value, bad) => {
    const box = add($("totals"), "div");
    add(box, "b", number(value)).className = bad && value ? "bad" : "";
    add(box, "span", label);
  };
  const loads = data.runs.filter((run) => !run.check);
  total(loads.length ? "samples delivered" : "samples checked", sum((loads.length ? loads : data.runs).map((run) => run.samples)));
  total("files bad on disk", data.files.filter((file) => file[5] === "on disk").length, true);
  ["rejected", "recovered", "repaired", "kept", "retried"].forEach((label, event) => {
    const count = sum(data.runs.map((run) => run.events[event]));
    // Only a Python Dataset is ever retried.
    if (count || label !== "retried") total(label, count, event === 0);
  });
}

function showSteps() {
  const run = data.runs[$("run").value];
  const place = (i) => (run.check ? `sample ${number(i)}` : `epoch ${Math.floor(i / run.steps)}, step ${number(i % run.steps)}`);
  const most = Math.max(1, ...run.bins);
  $("axis").textContent = run.check ? "Rejections over samples" : "Rejections over steps";
  $("steps").replaceChildren();
  run.bins.forEach((count, i) => {
    const bar = add($("steps"), "div");
    bar.style.height = count ? `max(2px, ${(100 * count) / most}%)` : 0;
    bar.title = `${number(count)} from ${place(i * run.width)}`;
  });
  $("ends").replaceChildren();
  add($("ends"), "span", place(0));
  add($("ends"), "span", `tallest bar: ${number(most)}`);
  add($("ends"), "span", place(Math.max(0, run.bins.length * run.width - 1)));
}

function showCharts() {
  const reasons = Object.entries(data.reasons).sort((a, b) => b[1] - a[1]);
  $("charts").hidden = !reasons.length;
  for (const [reason, count] of reasons) {
    add($("reasons"), "span", reason);
    add($("reasons"), "div").style.width = `${(100 * count) / reasons[0][1]}%`;
    add($("reasons"), "span", number(count));
  }
  data.runs.forEach((run, i) => {
    if (run.events[0]) add($("run"), "option", run.name).value = i;
  });
  $("run").hidden = $("run").length < 2;
  $("run").onchange = showSteps;
  if ($("run").length) showSteps();
}

function showSections() {
  for (const { title, lines } of data.sections) {
    const section = add($("sections"), "section");
    section.className = title === "Warnings" ? "warning" : "";
    add(section, "h2", title);
    const list = add(section, "ul");
    for (const line of lines) {
      const item = add(list, "li");
      const parts = title === "What to do" ? line.split("`") : [line];
      parts.forEach((part, i) => add(item, i % 2 ? "code" : "span", part));
    }
  }
}

function showPictures() {
  $("gallery").hidden = !data.pictures.length && !data.notes.length;
  $("notes").textContent = data.notes.join(" ");
  for (const picture of data.pictures) {
    const figure = add($("pictures"), "figure");
    Object.assign(add(figure, "img"), { src: `data:image/png;base64,${picture.png}`, alt: picture.caption });
    const caption = add(figure, "figcaption");
    add(caption, "b", picture.file);
    add(caption, "span", `${picture.reason}. ${picture.caption}`);
  }
}

// Only a page of rows is in the document at first, which keeps large reports quick.
function showFiles() {
  const texts = data.files.map((file) => file.join("\n").toLowerCase());
  let matches = [];
  const more = () => {
    const shown = $("rows").children.length;
    for (const file of matches.slice(shown, shown + PAGE)) {
      const row = add($("rows"), "tr");
      for (const cell of file) add(row, "td", cell);
    }
    $("more").hidden = shown + PAGE >= matches.length;
  };
  const search = () => {
    const words = $("search").value.toLowerCase().split(/\s+/);
    matches = data.files.filter((_, i) => words.every((word) => texts[i].includes(word)));
    $("found").textContent = `${number(matches.length)} of ${number(data.files.length)}`;
    $("rows").replaceChildren();
    more();
  };
  $("files").hidden = !data.files.length;
  $("search").oninput = search;
  $("more").onclick = more;
  search();
}

$("title").textContent = data.title;
document.title = `sureload: ${data.title}`;
showTotals();
showCharts();
showPictures();
showSections();
showFiles();
