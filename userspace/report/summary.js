// The parts of the page that are text: why time passed, and what a comparison found.

const SUMMARY_ROWS = 8;
const NOISE_ROWS = 3;

/** The last are of the whole range, and matter most.
 * @param {string[]} notes */
function showNotes(notes) {
  for (const note of notes) byId("notes").prepend(element("li", note));
  byId("caveats").hidden = !notes.length;
}

/** @param {Why} why */
function showWhy(why) {
  /** @type {[string, string, number][]} */
  const parts = [
    ["running", "running", why.running_ns],
    ["waiting", "waiting for a CPU", why.waiting_ns],
    ["quota", "throttled", why.throttled_ns],
    ["blocked", "blocked", why.blocked_ns],
    ["faint", "unknown", why.unknown_ns],
  ];
  const whole = parts.reduce((sum, part) => sum + part[2], 0);
  byId("why-summary").textContent = why.summary.replace(/^the /, "The ");
  for (const [colour, name, ns] of parts.filter((part) => part[2])) {
    const piece = byId("why-bar").appendChild(element("span"));
    piece.style.background = `var(--${colour})`;
    piece.style.width = percent(ns, whole, 2);
    byId("why-legend").append(legendEntry(colour, `${name} ${duration(ns)} (${percent(ns, whole)})`));
  }
  /** @type {[string[], string[][]][]} */
  const lists = [
    [["Waited", "Behind"], why.culprits.map(({ns, text}) => [duration(ns), text])],
    [["Stall", "Of"], why.stalls.map(({ns, text}) => [duration(ns), text])],
    [["Blocked", "Process", "For", "In"], why.blocked.map((place) =>
      [duration(place.ns), place.comm, place.waits_for, (place.stack || "").split(";").join(" › ")])],
  ];
  for (const [headings, rows] of lists)
    if (rows.length) byId("why-tables").append(table(headings, rows.slice(0, SUMMARY_ROWS)));
}

/** @param {Change[]} changes */
function showChanges(changes) {
  const flagged = changes.filter(({verdict}) => verdict !== "noise");
  const shown = changes.slice(0, flagged.length + NOISE_ROWS);
  byId("changes-note").textContent = flagged.length ?
    "below, red is costlier and blue cheaper; pale frames are not flagged" :
    "no function's share changed by more than noise";
  const rows = shown.map((change) => [
    change.verdict,
    percent(change.base_share, 1, 2),
    percent(change.share, 1, 2),
    change.base_rate.toFixed(4),
    change.rate.toFixed(4),
    change.name + (change.cost === "total" ? " (with callees)" : ""),
  ]);
  const headings = ["", "Base", "Now", "Base CPU/s", "Now CPU/s", "Function"];
  byId("changes-table").append(table(headings, rows, shown.map(({verdict}) => verdict)));
}
