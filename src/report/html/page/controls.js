// Fills in the page and handles its input. Text from a trace only ever goes into textContent.

/**
 * @typedef {{cause: string, headline: string, saves: string, evidence: string, fix: string,
 *   host: string, safety: string, check: string, victim: ?number,
 *   sites: {place: string, source: string}[]}} Finding
 */

/** @param {string} id */
const byId = id => /** @type {HTMLInputElement} */ (document.getElementById(id));

/** @param {Element} parent @param {string} tag */
function add(parent, tag, text = '', className = '') {
  return parent.appendChild(Object.assign(document.createElement(tag), {textContent: text, className}));
}

/**
 * @type {{title: string, verdict: string, serialized: boolean, limit: string, findings: Finding[],
 *   notes: string[], timeline: TimelineData}}
 */
const report = JSON.parse(byId('data').textContent ?? '');
const canvas = /** @type {HTMLCanvasElement} */ (document.querySelector('canvas'));
const timeline = new Timeline(canvas, report.timeline);

/** @param {Op} op */
const nameOf = op => `${op.name} (${report.timeline.streams[op.lane]})`;

/**
 * Shows what it waited for.
 * @param {Op | undefined} op
 */
function choose(op, zoom = false) {
  timeline.chain = [];
  byId('chain').replaceChildren();
  for (let at = op; at && timeline.chain.length < 4 && !timeline.chain.includes(at);) {
    timeline.chain.push(at);
    const [reason, because] = report.timeline.reasons[at.reason];
    const awaited = timeline.opById.get(at.awaited), call = timeline.callById.get(at.blamed);
    const line = add(byId('chain'), 'p');
    add(line, 'b', nameOf(at));
    line.append(`, operation ${at.number}, ran for ${timeText(at.length)}. It waited ` +
      `${timeText(at.wait)} because ${because}${awaited ? `, until ${nameOf(awaited)} was done` : ''}.`);
    if (call && reason !== 'stream-order') add(line, 'code', ` ${call.name} ${call.place}`);
    at = reason === 'stream-order' ? undefined : awaited;
  }
  if (!op || !zoom) return timeline.draw();
  const from = Math.min(op.start - op.wait, ...timeline.chain.map(link => link.start));
  const margin = Math.max((op.start + op.length - from) / 4, 50e3);
  timeline.show(from - margin, op.start + op.length + margin);
}

/** @param {number} direction */
function chooseNext(direction) {
  const matches = timeline.ops.filter(op => op.name.toLowerCase().includes(timeline.query));
  const at = matches.indexOf(timeline.chain[0]);
  const next = at < 0 ? bisect(matches, op => op.start >= timeline.from) : at + direction;
  const op = matches.at(next % matches.length);
  choose(op, op && (op.start < timeline.from || op.start > timeline.to));
}

/** @param {number} factor */
function zoom(factor, time = (timeline.from + timeline.to) / 2) {
  timeline.show(time - (time - timeline.from) * factor, time + (timeline.to - time) * factor);
}

/** @param {number} share of the view */
function pan(share) {
  const time = share * (timeline.to - timeline.from);
  timeline.show(timeline.from + time, timeline.to + time);
}

/** @param {Finding} finding @param {number} index */
function addFinding(finding, index) {
  const box = add(byId('findings'), 'details', '', 'finding');
  box.setAttribute('name', 'finding');
  box.toggleAttribute('open', index === 0 && report.serialized);
  const summary = add(box, 'summary');
  add(summary, 'b', `${finding.cause}: `);
  summary.append(finding.headline);
  add(summary, 'span', `saves ${finding.saves}`, 'saves');
  summary.addEventListener('click', () => choose(timeline.opById.get(finding.victim ?? -1), true));
  const list = add(box, 'dl');
  for (const {place, source} of finding.sites) {
    add(list, 'dt', 'Where');
    const where = add(list, 'dd', place);
    if (source) add(where, 'code', source);
  }
  for (const [term, text] of [['Host', finding.host], ['Why', finding.evidence],
    ['Safety', finding.safety], ['Fix', finding.fix], ['Check', finding.check]]) {
    if (!text) continue;
    add(list, 'dt', term);
    add(list, 'dd', text.replaceAll('`', ''));
  }
}

function addLegend() {
  /** @type {Map<string, number>} */
  const waited = new Map();
  for (const op of timeline.ops) {
    const [reason] = report.timeline.reasons[op.reason];
    if (WAIT_COLOURS.has(reason)) waited.set(reason, (waited.get(reason) ?? 0) + op.wait);
  }
  const waits = [...waited].filter(([, time]) => time > report.timeline.length / 500)
    .sort((a, b) => b[1] - a[1]).slice(0, 5)
    .map(([reason]) => [WAIT_COLOURS.get(reason), `wait: ${reason}`, 'wait']);
  for (const [colour, label, kind] of [['kernel', 'kernel'], ['copy', 'copy'], ['overlap', 'overlap'], ...waits]) {
    const entry = add(byId('legend'), 'span', '', kind);
    add(entry, 'i').style.background = `var(--${colour})`;
    entry.append(label ?? '');
  }
}

function listen() {
  byId('after').addEventListener('change', () => {
    timeline.showFixed = byId('after').checked;
    timeline.draw();
  });
  byId('whole').addEventListener('click', () => timeline.show(0, Infinity));
  byId('search').addEventListener('input', () => {
    const query = timeline.query = byId('search').value.toLowerCase();
    const found = timeline.ops.filter(op => op.name.toLowerCase().includes(query)).length;
    byId('matches').textContent = query ? `${found} found` : '';
    timeline.draw();
  });
  canvas.addEventListener('wheel', event => {
    event.preventDefault();
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) pan(event.deltaX / timeline.width);
    else zoom(1.002 ** event.deltaY, timeline.time(event.offsetX));
  }, {passive: false});
  let dragged = 0;
  canvas.addEventListener('pointerdown', event => {
    dragged = 0;
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener('pointermove', event => {
    if (!event.buttons) return;
    dragged += Math.abs(event.movementX);
    pan(-event.movementX / timeline.width);
  });
  canvas.addEventListener('click', event => dragged > 3 || choose(timeline.opAt(event.offsetX, event.offsetY)));
  /** @type {Record<string, () => void>} */
  const keys = {
    '+': () => zoom(0.7), '=': () => zoom(0.7), '-': () => zoom(1 / 0.7), '0': () => byId('whole').click(),
    'ArrowLeft': () => pan(-0.15), 'ArrowRight': () => pan(0.15), 'n': () => chooseNext(1),
    'p': () => chooseNext(-1), 'f': () => byId('after').click(), '/': () => byId('search').focus(),
    'Escape': () => choose(undefined),
  };
  document.addEventListener('keydown', event => {
    if (event.target === byId('search')) {
      if (event.key === 'Enter') chooseNext(event.shiftKey ? -1 : 1);
    } else if (keys[event.key] && !event.ctrlKey && !event.metaKey && !event.altKey) {
      event.preventDefault();
      keys[event.key]();
    }
  });
  addEventListener('resize', () => timeline.draw());
  matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => timeline.draw());
}

document.title = byId('title').textContent = report.title;
byId('verdict').textContent = report.verdict;
byId('limit').textContent = report.limit;
report.findings.forEach(addFinding);
for (const note of [...report.timeline.leftOut, ...report.notes]) add(byId('notes'), 'li', note);
byId('after').disabled = byId('after-label').hidden = report.timeline.fixedLength === null;
timeline.showFixed = byId('after').checked = report.serialized;
addLegend();
listen();
timeline.show(report.timeline.steady?.[0] ?? 0, report.timeline.steady?.[1] ?? Infinity);
