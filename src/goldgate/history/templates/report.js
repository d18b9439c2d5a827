"use strict";
// Everything from the data goes in as a text node or a `title`, never as markup.

const PAGE = 100;
const WORDS = { p: "passed", m: "passed most trials", f: "failed", e: "not graded", "-": "not run" };
const STATES = {
  all: () => true,
  failing: (item) => item.now === "f",
  changed: (item) => item.changed,
  flaky: (item) => item.flaky,
  passing: (item) => "pm".includes(item.now),
};

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function describe(run) {
  const model = run.model ?? "model not reported";
  return `${run.when} · ${run.commit} · ${run.kind} · ${model} · ${run.passed}/${run.cases} (${run.percent})`;
}

function markRuns(runs) {
  const widest = Math.max(...runs.map((run) => run.cases));
  let model = null;
  for (const run of runs) {
    run.rate = (100 * run.passed) / run.cases;
    run.aside = run.suspect || run.cases < widest / 2; // an outage or a few cases is no trend
    run.newModel = Boolean(model && run.model && run.model !== model);
    model = run.model ?? model;
  }
}

function drawTrend(svg, readout, runs) {
  const add = (tag, attributes, text = "") => {
    const made = document.createElementNS(svg.namespaceURI, tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    made.textContent = text;
    return svg.appendChild(made);
  };
  const [width, height] = [Math.max(320, svg.clientWidth), 230];
  const [left, right, top, bottom] = [48, width - 8, 30, height - 26];
  const counted = runs.filter((run) => !run.aside);
  const lowest = Math.min(100, ...counted.map((run) => run.rate));
  const step = [1, 2, 5, 10, 25].find((each) => 100 - 4 * each <= lowest);
  const band = (right - left) / runs.length;
  const x = (run) => left + band * (runs.indexOf(run) + 0.5);
  const y = (rate) => top + (bottom - top) * Math.min(1, (100 - rate) / (4 * step));
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  for (let rate = 100; rate >= 100 - 4 * step; rate -= step) {
    add("line", { class: "rule", x1: left, x2: right, y1: y(rate), y2: y(rate) });
    add("text", { x: left - 8, y: y(rate) + 4, "text-anchor": "end" }, `${rate}%`);
  }
  add("polyline", { points: counted.map((run) => `${x(run)},${y(run.rate)}`).join(" ") });
  let free = 0; // where the next model's name has room
  runs.forEach((run, index) => {
    if (index % Math.ceil(90 / band) === 0 && x(run) < width - 30) {
      add("text", { x: x(run), y: height - 6, "text-anchor": "middle" }, run.when.slice(0, 10));
    }
    if (run.newModel) {
      const edge = x(run) - band / 2;
      add("line", { class: "model", x1: edge, x2: edge, y1: 20, y2: bottom });
      const label = add("text", { class: "model", y: 14 }, `→ ${run.model.slice(0, 40)}`);
      const length = label.getComputedTextLength();
      const start = Math.min(edge, width - length);
      label.setAttribute("x", start);
      if (start < free) label.remove();
      else free = start + length + 8;
    }
    const r = Math.min(3.5, band / 3);
    add("circle", { class: run.aside ? "aside" : "", cx: x(run), cy: y(run.rate), r });
    const target = add("rect", { x: x(run) - band / 2, y: top, width: band, height: bottom - top });
    target.addEventListener("pointerenter", () => (readout.textContent = describe(run)));
  });
  readout.textContent = `Newest: ${describe(runs.at(-1))}`;
}

function drawFigures(list, { runs, cases }) {
  const run = runs.findLast((each) => !each.aside) ?? runs.at(-1);
  const many = (state) => cases.filter(STATES[state]).length.toLocaleString("en");
  const figures = [
    ["Pass rate", run.percent, `${run.passed}/${run.cases} at ${run.commit}`],
    ["Failing now", many("failing"), `of ${many("all")} cases`],
    ["Flaky", many("flaky"), `in the last ${runs.length === 1 ? "run" : `${runs.length} runs`}`],
    ["Model", run.model ?? "not reported", `as of ${run.when}`],
  ];
  for (const [name, value, note] of figures) {
    const details = element("dd", "", element("b", "", value), element("small", "", note));
    list.append(element("div", "", element("dt", "", name), details));
  }
}

function side(title, passages) {
  const list = element("dl");
  for (const label of ["Run", "Model", "Result", "Why", "Tools", "Answer"]) {
    const text = passages?.[label];
    if (!text) continue;
    const style = label === "Result" ? text.split(" ")[0] : label === "Tools" ? "text" : "";
    list.append(element("dt", "", label), element("dd", style, text));
  }
  return element("article", "", element("h4", "", title), passages ? list : "No earlier run.");
}

function row(item, runs) {
  const name = element("span", "name", item.id);
  name.title = item.id;
  const cells = [...item.marks].map((mark, index) => {
    const cell = element("i", mark);
    cell.title = `${WORDS[mark]} · ${runs[index].commit} · ${runs[index].when}`;
    return cell;
  });
  const why = element("span", "why", STATES.passing(item) ? "" : item.after.Why);
  const details = element("details", "", element("summary", "", name, ...cells, why));
  const open = () => {
    const answers = element("div", "answers", side("Before", item.before), side("After", item.after));
    if (item.question) answers.prepend(element("p", "", element("span", "quiet", "Asked: "), item.question));
    details.append(answers);
  };
  details.firstChild.addEventListener("click", open, { once: true });
  return details;
}

function drawGrid(find, { runs, cases }) {
  const commits = runs.map((run) => {
    const label = element("span", run.newModel ? "model" : "", run.commit);
    label.title = describe(run);
    return label;
  });
  find(".commits").append(element("span", "name"), ...commits);
  const tags = [...new Set(cases.flatMap((item) => item.tags))].sort();
  for (const tag of tags) find(".tag").append(new Option(tag, tag));
  find(".tag").hidden = !tags.length;
  let waiting = [];
  const more = () => {
    find(".rows").append(...waiting.splice(0, PAGE).map((item) => row(item, runs)));
    find(".more").hidden = !waiting.length;
    find(".more").textContent = `Show ${Math.min(PAGE, waiting.length)} more`;
  };
  const filter = () => {
    const [words, tag] = [find("input").value.trim().toLowerCase(), find(".tag").value];
    waiting = cases
      .filter(STATES[find(".state").value])
      .filter((item) => !tag || item.tags.includes(tag))
      .filter((item) => `${item.id}\n${item.question}`.toLowerCase().includes(words));
    find(".count").textContent = `${waiting.length} of ${cases.length}`;
    find(".rows").replaceChildren();
    more();
  };
  find(".filters").addEventListener("input", filter);
  find(".more").addEventListener("click", more);
  filter();
}

for (const suite of JSON.parse(document.getElementById("data").textContent)) {
  const section = document.getElementById("suite").content.firstElementChild.cloneNode(true);
  const find = (selector) => section.querySelector(selector);
  document.querySelector("main").append(section);
  markRuns(suite.runs);
  const lastFull = suite.runs.findLastIndex((run) => !run.aside);
  for (const item of suite.cases) {
    // A case that the newest full run lacks has left the suite, so it is not failing now.
    item.now = item.marks.slice(Math.max(0, lastFull)).replaceAll("-", "").at(-1) ?? "-";
    const sound = [...item.marks].filter((_, index) => !suite.runs[index].suspect).join("");
    item.changed = /[pm]/.test(sound) && sound.includes("f");
  }
  // Cases that broke and stayed broken lead, then the other failures, then what moved.
  const urgency = ({ now, changed, flaky }) =>
    8 * (now === "f") + 4 * (now === "e") + 2 * (changed && !flaky) + flaky;
  suite.cases.sort((one, other) => urgency(other) - urgency(one));
  find("h2").textContent = suite.name;
  drawFigures(find(".figures"), suite);
  drawTrend(find(".trend"), find(".readout"), suite.runs);
  drawGrid(find, suite);
}
