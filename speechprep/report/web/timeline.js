// A mission's lanes, links and coordination, on one axis that zooms.

const LEFT = 96,
  RIGHT = 14,
  TOP = 6,
  BAR = 16,
  CURVE = 110;

function drawTimeline(data, summary, choose) {
  const svg = $("#timeline").html(null);
  const width = widthOf(svg);
  const speakers = [...new Set(data.speech.map((row) => row.speaker))].sort(byName);
  const laneHeight = speakers.length > 5 ? 28 : 44;
  const lane = d3.scaleOrdinal(
    speakers,
    speakers.map((_, index) => TOP + (index + 0.5) * laneHeight),
  );
  const curveTop = TOP + speakers.length * laneHeight + 12;
  const bottom = curveTop + (data.curve.length ? CURVE : -8);
  const y = d3.scaleLinear([0, 1], [bottom, curveTop]);
  svg.attr("height", bottom + 28);

  // Speech that was dropped for lying outside the mission is a drag away.
  const kept = data.speech.filter((row) => !row.reason);
  const times = (rows) => [...rows.flatMap((row) => [row.start, row.end]), ...data.curve.map((point) => point.second)];
  const [first, last] = d3.extent(times(kept.length ? kept : data.speech));
  const [earliest, latest] = d3.extent([0, ...times(data.speech)]);
  const whole = d3.scaleLinear(
    [data.curve.length ? first : Math.min(first, 0), Math.max(last, first + 1)],
    [LEFT, width - RIGHT],
  );

  add(add(svg, "clipPath", { id: "plot" }), "rect", { x: LEFT, width: width - LEFT - RIGHT, height: bottom + 1 });
  const tip = add(svg, "marker", {
    id: "tip",
    viewBox: "0 0 6 6",
    refX: 5,
    refY: 3,
    markerWidth: 5,
    markerHeight: 5,
    orient: "auto",
  });
  add(tip, "path", { d: "M0,0L6,3L0,6Z" });
  for (const speaker of speakers) {
    add(svg, "line", { class: "rule", x1: LEFT, x2: width - RIGHT, y1: lane(speaker), y2: lane(speaker) });
    const label = add(svg, "text", { x: LEFT - 8, y: lane(speaker) + 4, "text-anchor": "end" });
    label
      .text(speaker.length > 13 ? `${speaker.slice(0, 6)}…${speaker.slice(-6)}` : speaker)
      .append("title")
      .text(speaker);
  }
  const plot = add(svg, "g", { "clip-path": "url(#plot)" });
  const [band, mean] = ["band", "mean"].map((name) => add(plot, "path", { class: name }));
  if (data.curve.length) {
    add(svg, "g", { transform: `translate(${LEFT})` }).call(d3.axisLeft(y).ticks(2).tickSizeOuter(0));
    add(svg, "text", { transform: `translate(${LEFT - 44},${y(0.5)}) rotate(-90)`, "text-anchor": "middle" }).text(
      "coordination",
    );
    const level = y(summary.shuffled_coordination);
    add(plot, "line", { class: "chance", x1: LEFT, x2: width, y1: level, y2: level });
  }
  const [bars, marks, arcs] = ["speech", "doubts", "arcs"].map((name) => add(plot, "g", { class: name }));
  const cursor = add(plot, "rect", { class: "cursor", y: 1, height: bottom - 1, visibility: "hidden" });
  const axis = add(svg, "g", { class: "axis", transform: `translate(0,${bottom})` });

  const byId = d3.index(
    kept.filter((row) => row.utterance_id),
    (row) => row.utterance_id,
  );
  const links = data.links.map((link) => ({
    ...link,
    source: byId.get(link.source_id),
    target: byId.get(link.target_id),
  }));
  const stepped = kept.some((row) => known(row.step));
  const middle = (row) => (row.start + row.end) / 2;
  let x = whole,
    chosen = null,
    matches = () => true;

  function arc({ source, target }) {
    const down = Math.sign(lane(target.speaker) - lane(source.speaker));
    const [x1, y1] = [x(middle(source)), lane(source.speaker) + (down * BAR) / 2];
    const [x2, y2] = [x(middle(target)), lane(target.speaker) - (down * BAR) / 2];
    return `M${x1},${y1}Q${Math.max(x1 + 9, x2)},${y1 + (y2 - y1) / 3} ${x2},${y2}`;
  }

  function draw() {
    const [from, to] = x.domain();
    const seen = data.speech.filter((row) => row.end >= from && row.start <= to);
    const size = (row) => (row.reason ? BAR / 2 : BAR);
    const length = (row) => Math.max(1.5, x(row.end) - x(row.start));
    bars
      .selectAll("rect")
      .data(
        d3.sort(seen, (row) => !row.reason),
        (row) => row.index,
      )
      .join((enter) =>
        enter
          .append("rect")
          .on("click", (_, row) => choose(row))
          .call((rect) => rect.append("title").text((row) => row.text ?? row.reason ?? row.speaker)),
      )
      .attr("class", (row) => (row.reason ? "dropped" : stepped && !known(row.step) ? "kept aside" : "kept"))
      .classed("dim", (row) => !matches(row))
      .attr("x", (row) => x(row.start))
      .attr("width", length)
      .attr("y", (row) => lane(row.speaker) - size(row) / 2)
      .attr("height", size);
    const doubted = seen.filter((row) => row.doubt >= study.listed);
    marks
      .selectAll("path")
      .data(doubted)
      .join("path")
      .attr("class", "doubt")
      .attr("d", (row) => `M${x(middle(row))},${lane(row.speaker) - BAR / 2 - 1}l-3,-5h6Z`);
    arcs
      .selectAll(".arc")
      .data(links)
      .join((enter) =>
        add(enter, "path", { class: "arc", "marker-end": "url(#tip)" }).call((path) =>
          path.append("title").text((link) => `${link.source_label} → ${link.target_label}`),
        ),
      )
      .attr("d", arc);
    arcs
      .selectAll("circle")
      .data(seen.filter((row) => row.link))
      .join("circle")
      .attr("cx", (row) => x(middle(row)))
      .attr("cy", (row) => lane(row.speaker) + BAR / 2 + 5)
      .attr("r", 2.5);
    const points = data.curve.filter((point) => point.second >= from - 1 && point.second <= to + 1);
    band.attr(
      "d",
      d3.area(
        (point) => x(point.second),
        (point) => y(point.lower),
        (point) => y(point.upper),
      )(points),
    );
    mean.attr(
      "d",
      d3.line(
        (point) => x(point.second),
        (point) => y(point.mean),
      )(points),
    );
    if (chosen)
      cursor
        .attr("visibility", null)
        .attr("x", x(chosen.start) - 1)
        .attr("width", length(chosen) + 2);
    axis.call(timeAxis(x, width / 70));
  }

  const span = whole.domain()[1] - whole.domain()[0];
  const reach = [Math.min(LEFT, whole(earliest)), Math.max(width - RIGHT, whole(latest))];
  const zoom = d3
    .zoom()
    .extent([
      [LEFT, 0],
      [width - RIGHT, bottom],
    ])
    .translateExtent([
      [reach[0], 0],
      [reach[1], bottom],
    ])
    .scaleExtent([(width - RIGHT - LEFT) / (reach[1] - reach[0]), Math.max(1, span / 2)])
    // A plain wheel is left to scroll the page.
    .filter((event) => (event.type === "wheel" ? event.ctrlKey || event.metaKey : !event.button))
    .wheelDelta((event) => -Math.max(-40, Math.min(40, event.deltaY)) / 70)
    .on("zoom", (event) => {
      x = event.transform.rescaleX(whole);
      draw();
    });
  svg.call(zoom).call(zoom.transform, d3.zoomIdentity);
  const inView = (row) => middle(row) >= x.domain()[0] && middle(row) <= x.domain()[1];
  const centre = (row) => svg.call(zoom.translateTo, whole(middle(row)), 0);
  function scale(factor) {
    const followed = chosen && inView(chosen);
    svg.call(zoom.scaleBy, factor);
    if (followed) centre(chosen);
  }
  $("#zoom-in").on("click", () => scale(2));
  $("#zoom-out").on("click", () => scale(0.5));
  $("#zoom-all").on("click", () => svg.call(zoom.transform, d3.zoomIdentity));
  drawLegend(data, stepped);

  return {
    show(row) {
      chosen = row;
      if (inView(row)) draw();
      else centre(row);
    },
    highlight(test) {
      matches = test;
      draw();
    },
  };
}
