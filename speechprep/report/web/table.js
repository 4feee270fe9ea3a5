// The table of missions.

const missions = study.missions;
const interval = (value, lower, upper) => `${signed(value)} (${signed(lower)} to ${signed(upper)})`;
const spoken = (player) => (study.timed ? player.seconds : player.utterances);
const speech = (row) => (row.players.length ? d3.sum(row.players, spoken) : null);
const aboveChance = (row) => (known(row.mean_coordination) ? row.mean_coordination - row.shuffled_coordination : null);
const gravity = (row) => (row.flags.length ? 100 * d3.max(row.flags, (flag) => flag.level) + row.flags.length : 0);
const mostSpoken = d3.max(
  missions.flatMap((row) => row.players),
  spoken,
);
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

function drawFlags(cell, row) {
  for (const [name, alike] of d3.group(row.flags, (flag) => flag.name)) {
    add(cell, "span", { class: `flag level-${alike[0].level}`, title: alike.map((flag) => flag.why).join("\n") }).text(
      name,
    );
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
  const svg = add(cell, "svg", { width: 100, height: 16 }),
    x = d3.scaleLinear([0, 1], [4, 96]);
  add(svg, "line", { class: "rule", x1: x(0), x2: x(1), y1: 8, y2: 8 });
  add(svg, "rect", {
    class: "range",
    x: x(row.shuffled_min),
    width: x(row.shuffled_max) - x(row.shuffled_min),
    y: 3,
    height: 10,
  });
  add(svg, "line", { class: "mark", x1: x(row.shuffled_coordination), x2: x(row.shuffled_coordination), y2: 16 });
  add(svg, "circle", { class: "dot", cx: x(row.mean_coordination), cy: 8, r: 3.5 });
  cell.append("span").text(`${fixed(row.mean_coordination)} vs ${fixed(row.shuffled_coordination)}`);
}

function drawInfluence(cell, row) {
  const svg = add(cell, "svg", { width: 80, height: 16 }),
    x = d3.scaleLinear([-reach, reach], [4, 76]);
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
  const heads = $("#missions thead tr")
    .selectAll("th")
    .data(COLUMNS)
    .join("th")
    .attr("class", (column) => column.kind);
  let sorted = null,
    falling = false;
  function sort(column) {
    falling = column === sorted ? !falling : missions.some((row) => typeof column.value(row) === "number");
    sorted = column;
    heads.attr("aria-sort", (other) => (other === column ? (falling ? "descending" : "ascending") : null));
    $("#missions tbody")
      .selectAll("tr")
      .sort((one, other) => {
        const [a, b] = [one, other].map(column.value);
        const order =
          known(a) && known(b)
            ? (typeof a === "number" ? a - b : byName(a, b)) * (falling ? -1 : 1)
            : known(b) - known(a);
        return order || byName(one.mission, other.mission);
      });
  }
  heads
    .append("button")
    .text((column) => column.title)
    .on("click", (_, column) => sort(column));
  sort(COLUMNS[1]);
}
