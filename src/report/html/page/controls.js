// The state of the view, which the address holds, and the input that changes it.

const recordedPanel = new Panel(byId('recorded')), fixedPanel = new Panel(byId('fixed'));
const charts = [...(steps ? [stepChart(steps)] : []), ...(job && job.bounds.length > 1 ? [waitChart(job)] : [])];

/** `fix` counts the replays, and `chosen` is a name for chosenBy(). */
const state = {from: 0, to: timeline.length, fix: 0, chosen: '', find: '', open: -1};
let chosen = chosenBy('');
/** @type {Op[]} */
let matches = ops;
let matching = new Set(ops.map(op => op.id));
let saving = 0;

function draw() {
  const {from, to} = state, rows = rowsFor(from, to);
  recordedPanel.heading.textContent = `As recorded${job?.shown ? `, ${job.shown}` : ''}: ` +
    `${to - from < timeline.length ? `${timeText(to - from)} of ` : ''}${timeText(timeline.length)}`;
  recordedPanel.set({run: runOf(0), from, to, rows, marks: chosen, isBright: op => matching.has(op.id)});
  fixedPanel.section.hidden = state.fix === 0;
  if (state.fix > 0) {
    const run = runOf(state.fix), same = sameWork(run, from, to);
    fixedPanel.heading.textContent = fixedHeading(run.replay, same);
    fixedPanel.set({run, from: same.from, to: same.from + to - from, marks: chosen,
      rows: rows.filter(row => row.kind === 'stream'),
      isBright: op => matching.has(op.id) && (same.ids?.has(op.id) ?? true)});
  }
  recordedPanel.draw();
  fixedPanel.draw();
  for (const chart of charts) chart.draw(from, to);
}

function saveAddress() {
  const parts = new URLSearchParams({view: `${Math.round(state.from)}-${Math.round(state.to)}`, fix: `${state.fix}`});
  if (state.chosen) parts.set('chosen', state.chosen);
  if (state.find) parts.set('find', state.find);
  // In a notebook the page has no address of its own.
  if (location.protocol !== 'about:') history.replaceState(null, '', `#${parts}`);
}

/** @param {Partial<typeof state>} change */
function update(change) {
  Object.assign(state, change);
  const span = Math.min(Math.max(state.to - state.from, 200), timeline.length);
  state.from = Math.min(Math.max(state.from, 0), timeline.length - span);
  state.to = state.from + span;
  if (change.find !== undefined) {
    const query = state.find.trim().toLowerCase();
    const has = (/** @type {string} */ text) => text.toLowerCase().includes(query);
    const names = new Set(timeline.texts.filter(has)), streams = timeline.streams.map(has);
    matches = ops.filter(op => streams[op.lane] || names.has(op.name) || names.has(op.wholeName));
    matching = new Set(matches.map(op => op.id));
    byId('search').value = state.find;
    byId('matches').textContent = query ? `${matches.length} found${replays[0].summary ? ' of those drawn' : ''}` : '';
  }
  if (change.chosen !== undefined) {
    chosen = chosenBy(state.chosen);
    if (chosen.finding >= 0) state.open = chosen.finding;
    byId('chosen').replaceChildren();
    chosen.tell(byId('chosen'));
    byId('chosen').scrollTop = 0;
  }
  document.querySelectorAll('.finding').forEach((box, index) => {
    box.firstElementChild?.setAttribute('aria-expanded', `${box.classList.toggle('open', index === state.open)}`);
  });
  byId('fix').value = `${state.fix}`;
  draw();
  if (change.chosen !== undefined && chosen.ops.length) {
    for (const panel of [recordedPanel, fixedPanel]) {
      panel.scrollTo(chosen.ops[0]);
      panel.draw();
    }
  }
  // Browsers limit how often the address may change.
  clearTimeout(saving);
  if (change.from === undefined || change.chosen !== undefined) saveAddress(); else saving = setTimeout(saveAddress, 150);
}

/**
 * A view of the bars, with room around them.
 * @param {Bar[]} bars
 */
function around(bars, share = 0.25) {
  const from = Math.min(...bars.map(bar => bar.start)), to = Math.max(...bars.map(endOf));
  const margin = Math.max((to - from) * share, 20e3);
  return {from: from - margin, to: to + margin};
}

/** @param {Marks} marks @returns {Bar[]} */
const barsOf = marks => [...marks.ops, ...marks.calls, ...(marks.gap ? [marks.gap] : [])];

/**
 * Moves the view only as far as it takes to see it.
 * @param {string} name
 */
function choose(name) {
  const bars = barsOf(chosenBy(name));
  if (!bars.length) return update({chosen: name});
  const wanted = around(bars), span = state.to - state.from;
  const inView = bars.every(bar => bar.start >= state.from && endOf(bar) <= state.to);
  if (wanted.to - wanted.from < span / 12 || wanted.to - wanted.from > span) {
    return update({chosen: name, ...around(bars, 0.6)});
  }
  const middle = (wanted.from + wanted.to) / 2;
  update({chosen: name, ...(inView ? {} : {from: middle - span / 2, to: middle + span / 2})});
}

function showTypical() {
  const {step, op, isEvidence} = report.opening;
  // Where its own call held the host, the fault lies in what came after it.
  const work = opById.get(op), holds = work && callById.get(work.call)?.stall;
  const name = isEvidence ? 'finding-1' : !work ? '' : holds ? `call-${work.call}` : `op-${work.number}`;
  if (step < 0) return update({from: 0, to: Infinity, chosen: name});
  // A step with little in it says little without its neighbours.
  const own = ops.filter(one => one.step === step).length;
  const bar = stepAt(step), near = around([bar], 1);
  const marked = barsOf(chosenBy(name)).filter(one => one.start > near.from - bar.length && endOf(one) < near.to + bar.length);
  update({...around([bar, ...marked], own < 4 ? 1.5 : 0.12), chosen: name});
}

/** @param {number} direction */
function chooseNext(direction) {
  const at = state.chosen.startsWith('op-') ? matches.indexOf(chosen.ops[0]) : -1;
  const next = at < 0 ? bisect(matches, op => op.start >= state.from) : at + direction;
  const op = matches.at(next % matches.length);
  if (!op) return;
  if (endOf(op) < state.from || op.start > state.to || state.find) choose(`op-${op.number}`);
  else update({chosen: `op-${op.number}`});
}

function chooseNextGap() {
  const next = chosen.gap ? gaps.indexOf(chosen.gap) + 1 : bisect(gaps, gap => endOf(gap) > state.from);
  if (gaps.length) choose(`gap-${next % gaps.length}`);
}

/** @param {number} direction */
function moveByStep(direction) {
  if (!steps) return;
  const next = bisect(steps.ends, end => end > (state.from + state.to) / 2) + direction;
  update(around([stepAt(Math.min(Math.max(next, 0), steps.ends.length - 1))], 0.12));
}

/** @param {number} factor */
function zoom(factor, time = (state.from + state.to) / 2) {
  update({from: time - (time - state.from) * factor, to: time + (state.to - time) * factor});
}

/** @param {number} share of the view */
function pan(share) {
  const time = share * (state.to - state.from);
  update({from: state.from + time, to: state.to + time});
}

/** @param {number} rows */
function scrollRows(rows) {
  for (const {scroller} of [recordedPanel, fixedPanel]) scroller.scrollTop += rows * ROW;
  draw();
}

function followAddress() {
  const parts = new URLSearchParams(location.hash.slice(1));
  const [from, to] = (parts.get('view') ?? '').split('-').map(Number), fix = Number(parts.get('fix'));
  if (!(to > from)) return showTypical();
  update({from, to, fix: replays[fix] ? fix : 0, chosen: parts.get('chosen') ?? '', find: parts.get('find') ?? ''});
}

/** @param {Panel} panel */
function listenTo(panel) {
  const {canvas} = panel;
  canvas.addEventListener('wheel', event => {
    if (event.offsetX < LABELS) return;
    event.preventDefault();
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) pan(event.deltaX / panel.pen.width);
    else zoom(1.002 ** event.deltaY, recordedPanel.pen.time(event.offsetX));
  }, {passive: false});
  let dragged = 0;
  canvas.addEventListener('pointerdown', event => {
    dragged = 0;
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener('pointermove', event => {
    if (event.buttons) {
      dragged += Math.abs(event.movementX);
      return pan(-event.movementX / panel.pen.width);
    }
    const {op, call, gap} = panel.at(event.offsetX, event.offsetY), bar = op ?? call ?? gap;
    canvas.title = bar ? `${bar.name}: ${timeText(bar.length)}` : '';
  });
  canvas.addEventListener('click', event => {
    if (dragged > 3) return;
    const {op, call, gap, step} = panel.at(event.offsetX, event.offsetY);
    if (step !== undefined) return update(around([stepAt(step)], 0.12));
    update({chosen: op ? `op-${op.number}` : call ? `call-${call.id}` : gap ? `gap-${gaps.indexOf(gap)}` : ''});
  });
}

function listen() {
  listenTo(recordedPanel);
  listenTo(fixedPanel);
  for (const {canvas, at} of charts) {
    canvas.addEventListener('pointermove', event => (canvas.title = at(event.offsetX, event.offsetY)?.text ?? ''));
    canvas.addEventListener('click', event => {
      const found = at(event.offsetX, event.offsetY);
      if (found) update(around([found.bar], 0.12));
    });
  }
  const showWhole = () => update({from: 0, to: Infinity});
  byId('typical').addEventListener('click', showTypical);
  byId('whole').addEventListener('click', showWhole);
  byId('fix').addEventListener('change', () => update({fix: Number(byId('fix').value)}));
  byId('search').addEventListener('input', () => update({find: byId('search').value}));
  /** @type {Map<string, () => void>} */
  const keys = new Map(Object.entries({
    '+': () => zoom(0.7), '=': () => zoom(0.7), '-': () => zoom(1 / 0.7), '0': showWhole, 't': showTypical,
    'arrowleft': () => pan(-0.15), 'arrowright': () => pan(0.15), '[': () => moveByStep(-1), ']': () => moveByStep(1),
    'arrowup': () => scrollRows(-3), 'arrowdown': () => scrollRows(3), 'n': () => chooseNext(1), 'p': () => chooseNext(-1),
    'g': chooseNextGap, 'f': () => update({fix: (state.fix + 1) % replays.length}), '/': () => byId('search').focus(),
    'escape': () => update({chosen: ''}),
  }));
  findings.slice(0, 9).forEach((_, index) => keys.set(`${index + 1}`, () => choose(`finding-${index + 1}`)));
  document.addEventListener('keydown', event => {
    const target = /** @type {Element} */ (event.target), action = keys.get(event.key.toLowerCase());
    if (target === byId('search')) {
      if (event.key === 'Enter') chooseNext(event.shiftKey ? -1 : 1);
      if (event.key === 'Escape') recordedPanel.canvas.focus();
      return;
    }
    // Where there is text to scroll or a list to pick from, the arrows do that.
    const ownsArrows = event.key.startsWith('Arrow') && target.closest('aside, select, #chosen');
    if (!action || ownsArrows || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });
  addEventListener('resize', draw);
  addEventListener('hashchange', followAddress);
  matchMedia('(prefers-color-scheme: dark)').addEventListener('change', draw);
}

document.title = byId('title').textContent = report.title;
byId('verdict').textContent = report.verdict;
addProse(byId('limit'), report.limit);
findings.forEach(addFinding);
if (job) addJob(job);
for (const note of report.notes) addProse(add(byId('notes'), 'li'), note);
replays.forEach((replay, index) => {
  add(byId('fix'), 'option', index ? `After ${fixName(replay)}` : 'No fix').setAttribute('value', `${index}`);
});
byId('fix').hidden = replays.length < 2;
byId('typical').hidden = report.opening.step < 0;
addLegend();
listen();
if (report.serialized) {
  state.open = 0;
  // A rank's replay cannot show what a fix in the whole job does.
  if (replays[1] && replays[1].finding <= 0 && findings[0].cause !== 'late-rank') state.fix = 1;
}
followAddress();
