// The study: its table, the score against each measure, and what to review first.

const missions = study.missions;
const interval = (value, lower, upper) => `${signed(value)} (${signed(lower)} to ${signed(upper)})`;
const spoken = (player) => (study.timed ? player.seconds : player.utterances);
const speech = (row) => (row.players.length ? d3.sum(row.players, spoken) : null);
const aboveChance = (row) => (known(row.mean_coordination) ? row.mean_coordination - row.shuffled_coordination : null);
const gravity = (row) => (row.flags.length ? 100 * d3.max(row.flags, (flag) => flag.level) + row.flags.length : 0);
const mostSpoken = d3.max(missions.flatMap((row) => row.players), spoken);
const reach = d3.max(missions, (row) => Math.max(-row.influence_lower, row.influence_upper));

const COLUMNS = [
  { title: "Mission", value: (row) => row.mission },
  { title: "Attention", value: gravity, draw: drawFlags },
  { title: "Team", value: (row) => row.team },
  { title: "Condition", value: (row) => row.condition },
  { title: "Order", value: (row) => row.mission_order, kind: "number" },
  { title: study.timed ? "Speech per player" : "Utterances per player", value: speech, draw: drawPlayers },
  { title: "Utterances", value: (row) => row.utterances, kind: "number" },
  { title: "To review", value: (row) => (study.timed && row.players.length ? row.review : null), kind: "number" },
  { title: "Links", value: (row) => row.links, kind: "number" },
  { title: "Coordination against chance", value: aboveChance, draw: drawCoordination, kind: "figure" },
  { title: "Influence", value: (row) => row.influence, draw: drawInfluence, kind: "figure" },
  { title: "Score", value: (row) => row.score, kind: "number" },
].filter((column) => missions.some((row) => known(column.value(row))));

function visit(summary, row) {
  openMission(summary, row);
  $("#mission").node().scrollIntoView();
}

function drawFlags(cell, row) {
  for (const [name, alike] of d3.group(row.flags, (flag) => flag.name)) {
    add(cell, "span", { class: `flag level-${alike[0].level}`, title: alike.map((flag) => flag.why).join("\n") }).text(name);
  }
  if (!row.flags.length) add(cell, "span", { class: "quiet" }).text("none");
}

function drawPlayers(cell, row) {
  const grid = add(cell, "div", { class: "players" });
  for (const player of d3.sort(row.players, (one, other) => byName(one.speaker, other.speaker))) {
    add(grid, "span", { title: player.speaker }).text(player.speaker);
    grid.append("i").style("width", `${(100 * spoken(player)) / mostSpoken}%`);
    grid.append("span").text(study.timed ? clock(player.seconds) : player.utterances);
  }
}

function drawCoordination(cell, row) {
  const svg = add(cell, "svg", { width: 100, height: 16 }), x = d3.scaleLinear([0, 1], [4, 96]);
  add(svg, "line", { class: "rule", x1: x(0), x2: x(1), y1: 8, y2: 8 });
  add(svg, "rect", { class: "range", x: x(row.shuffled_min), width: x(row.shuffled_max) - x(row.shuffled_min), y: 3, height: 10 });
  add(svg, "line", { class: "mark", x1: x(row.shuffled_coordination), x2: x(row.shuffled_coordination), y2: 16 });
  add(svg, "circle", { class: "dot", cx: x(row.mean_coordination), cy: 8, r: 3.5 });
  cell.append("span").text(`${fixed(row.mean_coordination)} vs ${fixed(row.shuffled_coordination)}`);
}

function drawInfluence(cell, row) {
  const svg = add(cell, "svg", { width: 80, height: 16 }), x = d3.scaleLinear([-reach, reach], [4, 76]);
  add(svg, "line", { class: "mark", x1: x(0), x2: x(0), y2: 16 });
  add(svg, "line", { class: "interval", x1: x(row.influence_lower), x2: x(row.influence_upper), y1: 8, y2: 8 });
  add(svg, "circle", { class: "dot", cx: x(row.influence), cy: 8, r: 3.5 });
  cell.append("span").text(`${signed(row.influence)} ± ${fixed(row.influence_upper - row.influence)}`);
}

function drawTable() {
  const rows = $("#missions tbody").selectAll("tr").data(missions).join("tr").call(opens, visit);
  for (const column of COLUMNS) {
    add(rows, "td", { class: column.kind }).each(function (row) {
      if (known(column.value(row))) column.draw ? column.draw($(this), row) : $(this).text(column.value(row));
    });
  }
  const heads = $("#missions thead tr").selectAll("th").data(COLUMNS).join("th").attr("class", (column) => column.kind);
  let sorted = null, falling = false;
  function sort(column) {
    falling = column === sorted ? !falling : missions.some((row) => typeof column.value(row) === "number");
    sorted = column;
    heads.attr("aria-sort", (other) => (other === column ? (falling ? "descending" : "ascending") : null));
    $("#missions tbody").selectAll("tr").sort((one, other) => {
      const [a, b] = [one, other].map(column.value);
      const order = known(a) && known(b) ? (typeof a === "number" ? a - b : byName(a, b)) * (falling ? -1 : 1) : known(b) - known(a);
      return order || byName(one.mission, other.mission);
    });
  }
  heads.append("button").text((column) => column.title).on("click", (_, column) => sort(column));
  sort(COLUMNS[1]);
}

function drawScores() {
  const scored = missions.filter((row) => known(row.score)), pooled = scored.filter((row) => row.pooled);
  $("#scored").text(
    `Each dot is one of ${counted(pooled.length, "mission")}.` +
    (scored.length > pooled.length ? ` Left out, as failed or not pooled: ${scored.length - pooled.length}.` : "") +
    " A team's missions are not independent, so no line is fitted.");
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
    const y = d3.scaleLinear(d3.extent(pooled, (row) => row.score), [175, 24]).nice(4);
    const svg = add($("#scatters"), "svg", { width: 260, height: 225, role: "img", "aria-label": `Score against ${title}` });
    add(svg, "g", { transform: "translate(0,181)" }).call(d3.axisBottom(x).ticks(3));
    add(svg, "g", { transform: "translate(44)" }).call(d3.axisLeft(y).ticks(4));
    add(svg, "text", { x: 145, y: 217, "text-anchor": "middle" }).text(title);
    add(svg, "text", { x: 6, y: 12 }).text("Score");
    if (hasZero) add(svg, "line", { class: "chance", x1: x(0), x2: x(0), y1: 20, y2: 181 });
    const dots = svg.selectAll("circle").data(rows).join("circle").attr("class", "dot").attr("r", 3.5).attr("opacity", 0.75);
    dots.attr("cx", (row) => x(value(row))).attr("cy", (row) => y(row.score)).on("click", (_, row) => visit(row));
    dots.append("title").text((row) => row.mission);
  }
  if ($("#scatters svg").empty()) hide("scores");
}

function drawReview() {
  const byMission = d3.index(missions, (row) => row.mission);
  const lines = $("#doubtful").selectAll("li").data(study.review).join("li");
  lines.call(opens, (row) => visit(byMission.get(row.mission), row.row)).append("span").text((row) => row.mission);
  lines.each(function (row) { addLine($(this), row, true); });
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
  $("#pooled").text(
    `Influence pooled over ${counted(study.pooled.missions, "mission")} of ${counted(teams, "team")}: ` +
    `${d3.format("+.3f")(influence)} (95 % interval ${[lower, upper].map(d3.format("+.3f")).join(" to ")}).` +
    (teamless ? " A mission with no team counts as a team of its own, so if teams played several, this interval is too narrow." : ""));
}

drawOverview();
drawTable();
drawScores();
drawReview();
openMission($("#missions tbody tr").datum());
let drawnAt = innerWidth;
addEventListener("resize", () => drawnAt !== innerWidth && ((drawnAt = innerWidth), redraw()));
