// A row of speech in words: its text, its labels and its codes.

const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").replaceAll("’", "'").toLowerCase();

function searched(row) {
  const tags = tagsOf(row).flatMap((tag) => (tag.usual ? [] : tag.name));
  return plain([row.speaker, row.role, row.text, row.reason, row.flags, tags].flat().join(" "));
}

// MRDA's tags. A plain statement, and what is neutral or meant for all, is shown only for the chosen utterance.
const ACTS = {
  "%": "broken off", 2: "completion", aa: "accept", aap: "partial accept", am: "maybe", ar: "reject", arp: "partial reject",
  b: "backchannel", ba: "appreciation", bc: "correction", bd: "downplayer", br: "asks to repeat", bs: "summary",
  bsc: "self-correction", bu: "checks understanding", cc: "commitment", co: "command", cs: "suggestion",
  d: "declarative question", df: "explanation", e: "elaboration", fa: "apology", fe: "exclamation", fg: "floor grabber",
  fh: "floor holder", ft: "thanks", fw: "welcome", g: "tag question", j: "joke", m: "mimic", na: "affirmative answer",
  nd: "dispreferred answer", ng: "negative answer", no: "does not know", qo: "open question", qr: "or-question",
  qw: "wh-question", qy: "yes/no question", r: "repeat", s: "statement", t1: "self-talk", z: "off task",
};
const PARTS = { callout: "call-out", checkback: "check-back" };

function tagsOf(row) {
  const code = (kind, name, probability, usual) => ({
    name,
    usual,
    soft: true,
    why: `${kind}${known(probability) ? `, probability ${fixed(probability)}` : ""}`,
  });
  return [
    ...(row.labels ?? []).map((name, index) => ({ name, why: row.label_evidence?.[index] })),
    ...(row.dialog_acts ?? []).map((act, index) =>
      code(`dialog act ${act}`, ACTS[act] ?? act, row.dialog_acts_probability?.[index], act === "s"),
    ),
    ...(row.clc ?? []).map((part) => code("closed loop", `↻ ${PARTS[part] ?? part}`)),
    ...["sentiment", "emotion"]
      .filter((kind) => row[kind])
      .map((kind) =>
        code(
          kind,
          row[kind] === "neutral" ? `neutral ${kind}` : row[kind],
          row[`${kind}_probability`],
          row[kind] === "neutral",
        ),
      ),
    ...(row.addressee
      ? [code("addressee", `to ${row.addressee}`, row.addressee_probability, row.addressee === "all")]
      : []),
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
  if (row.reason)
    add(parent, "span", { class: "tag soft" }).text(`dropped: ${row.reason}${row.detail ? `, ${row.detail}` : ""}`);
  for (const tag of tagsOf(row).filter(shown))
    add(parent, "span", { class: tag.soft ? "tag soft" : "tag", title: tag.why }).text(tag.name);
  if (withWhy && row.why) add(parent, "span", { class: "why" }).text(`▼ ${row.why.join("; ")}`);
}
