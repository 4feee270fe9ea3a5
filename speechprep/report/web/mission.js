// One mission. Its data is a script, since a page on disk may not fetch.

const MEASURES = {
  turn_balance: (value) => `balance of turns ${fixed(value)}`,
  overlap_share: (value) => `${Math.round(100 * value)} % of speech overlaps`,
  response_seconds: (value) => `median response ${d3.format(".1f")(value)} s`,
  loops_closed_share: (value) => `${Math.round(100 * value)} % of loops closed`,
};

const CLOCK = {
  offset: (value) => `starts ${d3.format(".3f")(Math.abs(value))} s ${value > 0 ? "late" : "early"}`,
  drift_ppm: (value) => `runs ${d3.format(".1~f")(Math.abs(value))} ppm ${value > 0 ? "fast" : "slow"}`,
  lost_seconds: (value) => `${value > 0 ? "loses" : "gains"} ${d3.format(".3f")(Math.abs(value))} s`,
};

function describeClock(track) {
  const found = Object.entries(CLOCK).filter(([column]) => track[column]);
  return `${track.speaker} ${found.map(([column, words]) => words(track[column])).join(", ")}`;
}

let opened = null; // its row of the study's table, and the row of its speech to show
let redraw = () => {};

function openMission(summary, row = null) {
  opened = { summary, row };
  $("#missions tbody")
    .selectAll("tr")
    .classed("current", (other) => other === summary);
  $("#name").text(summary.mission);
  const facts = {
    team: summary.team,
    condition: summary.condition,
    order: summary.mission_order,
    score: summary.score,
  };
  $("#facts").text(
    [
      ...Object.entries(facts)
        .filter(([, value]) => known(value))
        .map((fact) => fact.join(" ")),
      known(summary.mean_coordination) &&
        `coordination ${fixed(summary.mean_coordination)}, chance ${fixed(summary.shuffled_coordination)}`,
      known(summary.influence) &&
        `influence ${interval(summary.influence, summary.influence_lower, summary.influence_upper)}` +
          (summary.unreliable_features?.length ? ` without ${summary.unreliable_features.join(", ")}` : ""),
    ]
      .filter(Boolean)
      .join(" · "),
  );
  const measures = Object.entries(MEASURES).filter(([column]) => known(summary[column]));
  $("#measures").text(measures.map(([column, words]) => words(summary[column])).join(" · "));
  $("#clocks")
    .attr("hidden", summary.clocks.length ? null : "")
    .text(`Put in step: ${summary.clocks.map(describeClock).join(" · ")}`);
  const flags = $("#flags").html(null).selectAll("li").data(summary.flags).join("li");
  flags
    .append("span")
    .attr("class", (flag) => `flag level-${flag.level}`)
    .text((flag) => flag.name);
  flags.append("span").text((flag) => flag.why);
  add($("body"), "script", { src: summary.script })
    .on("load", function () {
      this.remove();
    })
    .on("error", () => {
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
  const doubtful = d3.sort(
    data.speech.filter((row) => row.doubt >= study.listed),
    (row) => -row.doubt,
  );
  let timeline,
    reviewing = opened.row !== null,
    chosen = null;

  function choose(row) {
    chosen = row;
    timeline.show(row);
    showChosen(row, data, tracks);
    const lines = $("#transcript")
      .selectAll("li")
      .classed("current", (other) => other === row);
    const [list, line] = [$("#transcript").node(), lines.filter(".current").node()];
    const above = line && line.getBoundingClientRect().top - list.getBoundingClientRect().top;
    if (line && (above < 0 || above + line.offsetHeight > list.clientHeight))
      list.scrollTop += above - list.clientHeight / 3;
  }

  function list() {
    const wanted = plain($("#search").property("value")).split(/\s+/).filter(Boolean);
    const matches = (row) => wanted.every((word) => (row.searched ??= searched(row)).includes(word));
    const withDropped = $("#show-dropped").property("checked");
    const all = reviewing ? doubtful : data.speech.filter((row) => withDropped || !row.reason);
    const rows = all.filter(matches);
    const lines = $("#transcript").html(null).property("scrollTop", 0).selectAll("li").data(rows).join("li");
    lines
      .classed("current", (row) => row === chosen)
      .call(opens, choose)
      .each(function (row) {
        addLine($(this), row, reviewing);
      });
    $("#found").text(
      `${wanted.length ? `${rows.length} of ` : ""}${counted(all.length, "row")}${reviewing ? ", the most doubtful first" : ""}`,
    );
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
  d3.selectAll("#show-transcript, #show-review").on("click", (event) => {
    reviewing = event.target.id === "show-review";
    list();
  });
  redraw();
  if (opened.row === null) showChosen(null, data, tracks);
  else choose(data.speech[opened.row]);
}
