// The chosen utterance: its sound, its pitch and what is known of it.

const MARGIN = 0.15; // seconds that are played on each side
const LOST = 0.1; // Chromium skips about this much after a seek

function stopped() {
  const players = $("#players").selectAll("audio");
  for (const audio of players) audio.pause();
  return players.property("ontimeupdate", null);
}

// Each track is opened in advance, because Safari plays only what a click starts at once.
function openTracks(data) {
  stopped().remove();
  const players = $("#players").selectAll("audio").data(data.audio).join("audio");
  players.attr("preload", "metadata").attr("src", (track) => track.file);
  return new Map(players.nodes().map((node, index) => [data.audio[index].speaker, node]));
}

function play(audio, row, offset) {
  stopped();
  const playhead = $("#pitch .mark");
  const follow = () => {
    const time = audio.currentTime - offset;
    if (time >= row.end + MARGIN) audio.pause();
    const shown = !audio.paused && time >= row.start - MARGIN;
    playhead.attr("visibility", shown ? null : "hidden").attr("transform", (x) => `translate(${x(time)})`);
    $("#play").text(audio.paused ? "▶ Play" : "■ Stop");
  };
  // A tab in the background draws no frames, but still gets the slower event.
  const everyFrame = () => {
    if (audio.ontimeupdate !== follow) return;
    follow();
    if (!audio.paused) requestAnimationFrame(everyFrame);
  };
  audio.ontimeupdate = follow;
  audio.currentTime = Math.max(0, row.start + offset - MARGIN - LOST);
  audio.play().then(everyFrame, (error) => {
    if (error.name === "NotSupportedError")
      $("#silence").text("Its audio is missing. Keep the folder report beside this page.");
  });
}

function showChosen(row, data, tracks) {
  const audio = tracks.get(row?.speaker);
  $("#play")
    .attr("hidden", audio ? null : "")
    .text("▶ Play");
  $("#play").on("click", () => (audio.paused ? play(audio, row, data.start) : audio.pause()));
  $("#silence").text(audio || (!row && tracks.size) ? "" : study.silence);
  $("#who").text(row ? `${row.speaker}${row.role && row.role !== row.speaker ? ` (${row.role})` : ""}` : "");
  $("#about").text(row ? describe(row) : `Click any speech to ${tracks.size ? "hear it and " : ""}see more of it.`);
  $("#said")
    .html(null)
    .call((said) => row && addWords(said, row));
  drawPitch(row, data.pitch);
  if (audio) play(audio, row, data.start);
  else stopped();
}

function describe(row) {
  return [
    study.timed ? `${clock(row.start, 2)} to ${clock(row.end, 2)}` : `ends in second ${row.start}`,
    known(row.pitch) && `pitch ${d3.format(".3~r")(row.pitch)}${study.timed ? " Hz" : ""}`,
    known(row.confidence) && `confidence ${fixed(row.confidence)}`,
    row.corrected && "corrected",
    row.flags?.join(", "),
    row.utterance_id,
  ]
    .filter(Boolean)
    .join(" · ");
}

// Pitch is measured only in a track's own speech, so cross-talk shows that of the voices that caused it.
function drawPitch(row, strokes) {
  const svg = $("#pitch")
    .html(null)
    .attr("height", row && strokes.length ? 112 : 0);
  if (!row || !strokes.length) return;
  const width = widthOf(svg),
    from = row.start - MARGIN,
    to = row.end + MARGIN;
  const lines = strokes
    .filter(({ start, step, hertz }) => start <= to && start + step * hertz.length >= from)
    .map(({ speaker, start, step, hertz }) => ({
      speaker,
      points: hertz.map((value, index) => [start + index * step, value]).filter(([time]) => time >= from && time <= to),
    }))
    .filter((line) => line.points.length);
  const [low = 100, high = 200] = d3.extent(lines.flatMap((line) => line.points.map(([, hertz]) => hertz)));
  const x = d3.scaleLinear([from, to], [52, width - 12]);
  const y = d3.scaleLinear([low - 15, high + 15], [90, 18]);
  add(svg, "g", { transform: "translate(0,90)" }).call(timeAxis(x, width / 80));
  add(svg, "g", { transform: "translate(52)" }).call(
    d3
      .axisLeft(y)
      .ticks(3)
      .tickFormat((hertz) => `${hertz} Hz`)
      .tickSizeOuter(0),
  );
  const own = (line) => line.speaker === row.speaker;
  for (const line of d3.sort(lines, own)) {
    add(svg, "path", {
      class: own(line) ? "own" : "other",
      d: d3.line(
        ([time]) => x(time),
        ([, hertz]) => y(hertz),
      )(line.points),
    });
  }
  const others = [...new Set(lines.filter((line) => !own(line)).map((line) => line.speaker))];
  add(svg, "text", { x: 58, y: 11 }).text(
    [
      lines.some(own) ? "Pitch of this speaker." : "No pitch was measured here on this track.",
      others.length ? `Thin and grey: ${others.join(", ")}, on their own track.` : "",
    ].join(" "),
  );
  add(svg, "line", { class: "mark", y1: 16, y2: 90, visibility: "hidden" }).datum(() => x);
}
