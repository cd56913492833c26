// Puts the panels together, for a recording or for a comparison.

// In the order of enum stack_kind, each with the states that it counts.
const KINDS = [{name: "CPU", states: [0]}, {name: "Blocked", states: [2]}, {name: "Wall", states: [0, 1, 2]}];

/** @param {string[]} names @param {number} first @param {(index: number) => void} choose */
function offerKinds(names, first, choose) {
  const buttons = names.map((name) => element("button", name));
  buttons.forEach((button, index) => {
    button.onclick = () => {
      for (const each of buttons) each.setAttribute("aria-pressed", String(each === button));
      choose(index);
    };
  });
  byId("kinds").append(...buttons);
  buttons[first].click();
}

/** Widens a period to what the stacks can tell apart.
 * @param {Recording} data @param {Period} period */
function fitPeriod({range, stacks, origin}, period) {
  const tick = stacks.tick || 1000;
  const phase = origin % Math.max(1, tick / SECOND) * SECOND;
  const since = Math.max(range.since, Math.floor((period.since + phase) / tick) * tick - phase);
  const until = Math.min(range.until, Math.ceil((period.until + phase) / tick) * tick - phase);
  return since >= until || (since === range.since && until === range.until) ? range : {since, until};
}

/** @param {Recording} data @returns {() => void} What draws it again. */
function showRecording(data) {
  const {origin, range} = data;
  const options = /** @type {HTMLInputElement} */ (byId("selection"));
  const flame = new Flame(data);
  const heat = new Heat(data, select);
  const lanes = new Lanes(data, select);
  const epoch = (/** @type {number} */ ns) =>
    `@${origin + Math.floor(ns / SECOND)}${fraction(ns, 9).replace(/\.?0+$/, "")}`;

  function weigh() {
    const own = new Float64Array(data.nodes.length / 2);
    // A sampled block can start before the range.
    const period = heat.selected === range ? {since: -Infinity, until: Infinity} : heat.selected;
    eachSpan(data.stacks, period, (since, until, amount, state, node) => {
      if (heat.states.includes(state)) own[node] += amount;
    });
    flame.show(own);
    heat.draw();
  }

  /** @param {Period} period */
  function select(period) {
    heat.selected = fitPeriod(data, period);
    options.value = `--since ${epoch(heat.selected.since)} --until ${epoch(heat.selected.until)}`;
    byId("magnify").toggleAttribute("disabled", heat.selected === range);
    weigh();
    lanes.show(heat.selected);
  }

  const length = duration(range.until - range.since);
  byId("covered").textContent = range.until > range.since ?
    `${dateAndTime(origin, range.since, 3)} to ${dateAndTime(origin, range.until, 3)} (${length}), ` +
    `sampled at ${Math.round(SECOND / data.period)} Hz` : "No data in this range";
  options.onfocus = () => options.select();
  showNotes(data.notes);
  showWhy(data.why);
  offerKinds(KINDS.map(({name}) => name), data.kind, (kind) => {
    heat.states = KINDS[kind].states;
    heat.count();
    select(heat.selected);
  });
  return () => {
    heat.count();
    select(heat.selected);
  };
}

/** @param {Comparison} data @returns {() => void} What draws it again. */
function showComparison(data) {
  const {base, current, functions} = data.diff;
  const flame = new Flame(data);
  const flagged = new Set(functions.filter(({verdict}) => verdict !== "noise").map(({name}) => name));
  let byBase = false;
  /** @type {(frame: Frame) => number[]} In the base, and now. */
  const shares = ({total, other}) => {
    const both = [other / flame.root.other, total / flame.root.total];
    return byBase ? both.reverse() : both;
  };
  flame.cost = (frame) => {
    const [before, after] = shares(frame).map((share) => percent(share, 1, 2));
    return `${before} in the base, ${after} now`;
  };
  flame.colour = (frame) => {
    const [before, after] = shares(frame);
    const change = Math.min(1, 3 * Math.abs(after - before) / Math.max(before, after));
    const strength = flagged.has(data.names[frame.name]) ? 0.6 + 0.4 * change : 0.25 * change;
    const light = isDark() ? 22 + 22 * strength : 91 - 26 * strength;
    return `hsl(${after > before ? 4 : 214} ${100 * Math.min(0.85, 1.6 * strength)}% ${light}%)`;
  };
  /** @type {(side: Side) => string} */
  const about = (side) => `${dateAndTime(0, side.since_ns)}, ${duration(side.until_ns - side.since_ns)}, ` +
    `${side.samples} samples, ${side.rate.toFixed(3)} CPU/s`;
  byId("covered").textContent = `Base: ${about(base)}. Now: ${about(current)}.`;
  showNotes([...data.base_notes.map((note) => `in the base: ${note}`), ...data.notes]);
  showChanges(functions);
  offerKinds(["Base", "Now"], 1, (side) => {
    const sides = [Float64Array.from(data.base), Float64Array.from(data.current)];
    byBase = side === 0;
    flame.show(sides[side], sides[1 - side]);
  });
  return () => flame.draw();
}

async function main() {
  const theme = document.documentElement.classList;
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  theme.toggle("dark", prefersDark.matches);
  const data = await unpack(byId("data").textContent || "");
  for (const other of document.querySelectorAll("diff" in data ? ".timed" : ".compared")) other.remove();
  document.getElementsByTagName("main")[0].hidden = false;
  const redraw = "diff" in data ? showComparison(data) : showRecording(data);

  /** @param {boolean} dark */
  function setTheme(dark) {
    theme.toggle("dark", dark);
    redraw();
  }
  prefersDark.onchange = () => setTheme(prefersDark.matches);
  byId("theme").onclick = () => setTheme(!isDark());
  addEventListener("resize", redraw);
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === byId("search")) return;
    event.preventDefault();
    byId("search").focus();
  });
  document.body.dataset.state = "ready";
}

main().catch((error) => {
  byId("covered").textContent = `This report is damaged, or the browser is older than 2023: ${error}`;
  document.body.dataset.state = "failed";
});
