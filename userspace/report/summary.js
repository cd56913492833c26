// The parts of the page that are text: why time passed, and what a comparison found.

const SUMMARY_ROWS = 8;
const NOISE_ROWS = 3;

/** @param {Why} why */
function showWhy(why) {
  /** @type {[string, string, number][]} */
  const parts = [
    ["running", "running", why.running_ns],
    ["waiting", "waiting for a CPU", why.waiting_ns],
    ["quota", "throttled", why.throttled_ns],
    ["blocked", "blocked", why.blocked_ns],
  ];
  const whole = parts.reduce((sum, part) => sum + part[2], 0);
  byId("why-summary").textContent = why.summary;
  for (const [colour, name, ns] of parts) {
    const piece = byId("why-bar").appendChild(element("span"));
    piece.style.background = `var(--${colour})`;
    piece.style.width = percent(ns, whole, 2);
    byId("why-legend").append(legendEntry(colour, `${name} ${duration(ns)} (${percent(ns, whole)})`));
  }
  const culprits = why.culprits.slice(0, SUMMARY_ROWS);
  const blocked = why.blocked.slice(0, SUMMARY_ROWS);
  byId("why-tables").append(
    table(["Waited", "PID", "Behind"], culprits.map(({ns, pid, comm}) => [duration(ns), String(pid || ""), comm])),
    table(["Blocked", "In"], blocked.map(({ns, stack}) => [duration(ns), stack.split(";").join(" › ")])));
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
