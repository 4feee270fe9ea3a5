// One mission. Its data is a script, since a page on disk may not fetch.

const MEASURES = {
  turn_balance: (value) => `balance of turns ${fixed(value)}`,
  overlap_share: (value) => `${Math.round(100 * value)} % of speech overlaps`,
  response_seconds: (value) => `median response ${d3.format(".1f")(value)} s`,
  loops_closed_share: (value) => `${Math.round(100 * value)} % of loops closed`,
};

let opened = null; // its row of the study's table, and the row of its speech to show
let redraw = () => {};

function openMission(summary, row = null) {
  opened = { summary, row };
  $("#missions tbody").selectAll("tr").classed("current", (other) => other === summary);
  $("#name").text(summary.mission);
  const facts = { team: summary.team, condition: summary.condition, order: summary.mission_order, score: summary.score };
  $("#facts").text([
    ...Object.entries(facts).filter(([, value]) => known(value)).map((fact) => fact.join(" ")),
    known(summary.mean_coordination) && `coordination ${fixed(summary.mean_coordination)}, chance ${fixed(summary.shuffled_coordination)}`,
    known(summary.influence) && `influence ${interval(summary.influence, summary.influence_lower, summary.influence_upper)}`,
  ].filter(Boolean).join(" · "));
  const measures = Object.entries(MEASURES).filter(([column]) => known(summary[column]));
  $("#measures").text(measures.map(([column, words]) => words(summary[column])).join(" · "));
  const flags = $("#flags").html(null).selectAll("li").data(summary.flags).join("li");
  flags.append("span").attr("class", (flag) => `flag level-${flag.level}`).text((flag) => flag.name);
  flags.append("span").text((flag) => flag.why);
  add($("body"), "script", { src: summary.script }).on("load", function () { this.remove(); }).on("error", () => {
    if (opened.summary !== summary) return;
    missionLoaded({ mission: summary.mission, speech: [], links: [], curve: [], audio: [], pitch: [] });
    $("#flags").append("li").text("Its timeline is missing. Keep the folder report beside this page.");
  });
}

function missionLoaded(data) {
  if (data.mission !== opened.summary.mission) return;
  data.speech.forEach((row, index) => Object.assign(row, { index, speaker: row.speaker ?? "" }));
  const tracks = openTracks(data);
  $("#panes").attr("hidden", data.speech.length ? null : "");
  $("#words").attr("hidden", study.timed ? null : "");
  $("#chosen").classed("pitched", data.pitch.length > 0);
  redraw = () => {};
  if (!data.speech.length) return;
  const doubtful = d3.sort(data.speech.filter((row) => row.doubt >= study.listed), (row) => -row.doubt);
  let timeline, reviewing = opened.row !== null, chosen = null;

  function choose(row) {
    chosen = row;
    timeline.show(row);
    showChosen(row, data, tracks);
    const lines = $("#transcript").selectAll("li").classed("current", (other) => other === row);
    const [list, line] = [$("#transcript").node(), lines.filter(".current").node()];
    const above = line && line.getBoundingClientRect().top - list.getBoundingClientRect().top;
    if (line && (above < 0 || above + line.offsetHeight > list.clientHeight)) list.scrollTop += above - list.clientHeight / 3;
  }

  function list() {
    const wanted = plain($("#search").property("value")).split(/\s+/).filter(Boolean);
    const matches = (row) => wanted.every((word) => searched(row).includes(word));
    const withDropped = $("#show-dropped").property("checked");
    const all = reviewing ? doubtful : data.speech.filter((row) => withDropped || !row.reason);
    const rows = all.filter(matches);
    const lines = $("#transcript").html(null).property("scrollTop", 0).selectAll("li").data(rows).join("li");
    lines.classed("current", (row) => row === chosen).call(opens, choose).each(function (row) { addLine($(this), row, reviewing); });
    $("#found").text(`${wanted.length ? `${rows.length} of ` : ""}${counted(all.length, "row")}${reviewing ? ", the most doubtful first" : ""}`);
    $("#show-transcript").attr("aria-pressed", !reviewing);
    $("#show-review").attr("aria-pressed", reviewing).text(`Review (${doubtful.length})`);
    $("#show-dropped").property("disabled", reviewing);
    timeline.highlight(matches);
  }

  redraw = () => {
    timeline = drawTimeline(data, opened.summary, choose);
    list();
    if (chosen) timeline.show(chosen);
  };
  $("#search").property("value", "").on("input", list);
  $("#show-dropped").on("change", list);
  $("#show-transcript").on("click", () => ((reviewing = false), list()));
  $("#show-review").on("click", () => ((reviewing = true), list()));
  redraw();
  if (opened.row === null) showChosen(null, data, tracks);
  else choose(data.speech[opened.row]);
}

const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").replaceAll("’", "'").toLowerCase();
const searched = (row) =>
  (row.searched ??= plain([row.speaker, row.role, row.text, row.reason, row.flags, tagsOf(row).map((tag) => tag.name)].flat().join(" ")));

// MRDA's tags. A plain statement, and what is neutral or meant for all, is shown only for the chosen utterance.
const ACTS = {
  "%": "broken off", 2: "completion", aa: "accept", aap: "partial accept", am: "maybe", ar: "reject", arp: "partial reject",
  b: "backchannel", ba: "assessment", bc: "correction", bd: "downplayer", br: "asks to repeat", bs: "summary",
  bsc: "self-correction", bu: "checks understanding", cc: "commitment", co: "command", cs: "suggestion",
  d: "declarative question", df: "explanation", e: "elaboration", fa: "apology", fe: "exclamation", fg: "floor grabber",
  fh: "floor holder", ft: "thanks", fw: "welcome", g: "tag question", j: "joke", m: "mimic", na: "affirmative answer",
  nd: "dispreferred answer", ng: "negative answer", no: "does not know", qo: "open question", qr: "or-question",
  qw: "wh-question", qy: "yes/no question", r: "repeat", s: "statement", t1: "self-talk",
};
const PARTS = { callout: "call-out", checkback: "check-back" };

function tagsOf(row) {
  const code = (kind, name, probability, usual) =>
    ({ name, usual, soft: true, why: `${kind}${known(probability) ? `, probability ${fixed(probability)}` : ""}` });
  return [
    ...(row.labels ?? []).map((name, index) => ({ name, why: row.label_evidence?.[index] })),
    ...(row.dialog_acts ?? []).map((act, index) =>
      code(`dialog act ${act}`, ACTS[act] ?? act, row.dialog_acts_probability?.[index], act === "s")),
    ...(row.clc ?? []).map((part) => code("closed loop", `↻ ${PARTS[part] ?? part}`)),
    ...["sentiment", "emotion"].filter((kind) => row[kind]).map((kind) =>
      code(kind, row[kind] === "neutral" ? `neutral ${kind}` : row[kind], row[`${kind}_probability`], row[kind] === "neutral")),
    ...(row.addressee ? [code("addressee", `to ${row.addressee}`, row.addressee_probability, row.addressee === "all")] : []),
  ];
}

function addLine(line, row, withWhy) {
  line.classed("dropped", Boolean(row.reason));
  line.append("time").text(clock(row.start));
  line.append("strong").text(row.speaker);
  addWords(line, row, (tag) => !tag.usual, withWhy);
}

function addWords(parent, row, shown = () => true, withWhy = true) {
  if (row.text) parent.append("span").text(`${row.text} `);
  if (row.reason) add(parent, "span", { class: "tag soft" }).text(`dropped: ${row.reason}${row.detail ? `, ${row.detail}` : ""}`);
  for (const tag of tagsOf(row).filter(shown)) add(parent, "span", { class: tag.soft ? "tag soft" : "tag", title: tag.why }).text(tag.name);
  if (withWhy && row.why) add(parent, "span", { class: "why" }).text(`▼ ${row.why.join("; ")}`);
}
