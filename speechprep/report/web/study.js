// The study as a whole: the score against each measure, and what to review first.

function visit(summary, row) {
  openMission(summary, row);
  $("#mission").node().scrollIntoView();
}

function drawScores() {
  const scored = missions.filter((row) => known(row.score)),
    pooled = scored.filter((row) => row.pooled);
  $("#scored").text(
    `Each dot is one of ${counted(pooled.length, "mission")}.` +
      (scored.length > pooled.length ? ` Left out, as failed or not pooled: ${scored.length - pooled.length}.` : "") +
      " A team's missions are not independent, so no line is fitted.",
  );
  const leastShare = (row) => (row.players.length ? (100 * d3.min(row.players, spoken)) / speech(row) : null);
  for (const [title, value, hasZero] of [
    study.timed ? ["Minutes of speech", (row) => speech(row) && speech(row) / 60] : ["Utterances", speech],
    ["Quietest player's share, %", leastShare],
    ["Links", (row) => row.links],
    ["Share of loops closed", (row) => row.loops_closed_share],
    ["Coordination above chance", aboveChance, true],
    ["Influence", (row) => row.influence, true],
  ]) {
    const rows = pooled.filter((row) => known(value(row)));
    if (rows.length < 2) continue;
    const x = d3.scaleLinear(d3.extent([...rows.map(value), ...(hasZero ? [0] : [])]), [50, 240]).nice(4);
    const y = d3
      .scaleLinear(
        d3.extent(pooled, (row) => row.score),
        [175, 24],
      )
      .nice(4);
    const svg = add($("#scatters"), "svg", {
      width: 260,
      height: 225,
      role: "img",
      "aria-label": `Score against ${title}`,
    });
    add(svg, "g", { transform: "translate(0,181)" }).call(d3.axisBottom(x).ticks(3));
    add(svg, "g", { transform: "translate(44)" }).call(d3.axisLeft(y).ticks(4));
    add(svg, "text", { x: 145, y: 217, "text-anchor": "middle" }).text(title);
    add(svg, "text", { x: 6, y: 12 }).text("Score");
    if (hasZero) add(svg, "line", { class: "chance", x1: x(0), x2: x(0), y1: 20, y2: 181 });
    const dots = svg
      .selectAll("circle")
      .data(rows)
      .join("circle")
      .attr("class", "dot")
      .attr("r", 3.5)
      .attr("opacity", 0.75);
    dots
      .attr("cx", (row) => x(value(row)))
      .attr("cy", (row) => y(row.score))
      .on("click", (_, row) => visit(row));
    dots.append("title").text((row) => row.mission);
  }
  if ($("#scatters svg").empty()) hide("scores");
}

function drawReview() {
  const byMission = d3.index(missions, (row) => row.mission);
  const lines = $("#doubtful").selectAll("li").data(study.review).join("li");
  lines
    .call(opens, (row) => visit(byMission.get(row.mission), row.row))
    .append("span")
    .text((row) => row.mission);
  lines.each(function (row) {
    addLine($(this), row, true);
  });
  if (missions.length < 2 || !study.review.length) hide("review");
}

function hide(id) {
  d3.selectAll(`#${id}, nav a[href="#${id}"]`).attr("hidden", "");
}

function drawOverview() {
  const failed = missions.filter((row) => row.status === "failed").length;
  const flagged = missions.filter((row) => row.flags.length).length - failed;
  const parts = [counted(missions.length, "mission"), failed && `${failed} failed`, flagged && `${flagged} flagged`];
  $("#overview").text(parts.filter(Boolean).join(", "));
  if (!missions.some((row) => known(row.mean_coordination) || known(row.influence))) hide("reading");
  if (!study.pooled) return;
  const { influence, lower, upper, teams, teamless } = study.pooled;
  const marked = missions.filter((row) => row.pooled && known(row.influence) && row.unreliable_features?.length);
  $("#pooled").text(
    `Influence pooled over ${counted(study.pooled.missions, "mission")} of ${counted(teams, "team")}: ` +
      `${d3.format("+.3f")(influence)} (95 % interval ${[lower, upper].map(d3.format("+.3f")).join(" to ")}).` +
      (marked.length ? ` Features that the recording cannot carry are left out in ${counted(marked.length, "mission")}.` : "") +
      (teamless
        ? " A mission with no team counts as a team of its own, so if teams played several, this interval is too narrow."
        : ""),
  );
}

drawOverview();
drawTable();
drawScores();
drawReview();
openMission($("#missions tbody tr").datum());
let drawnAt = innerWidth;
addEventListener("resize", () => {
  if (drawnAt !== innerWidth) redraw();
  drawnAt = innerWidth;
});
