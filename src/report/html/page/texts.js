// The page's words: the findings, and what the reader has chosen. Text from a trace only ever goes
// into text nodes.

/** @param {string} id */
function byId(id) { return /** @type {HTMLInputElement} */ (document.getElementById(id)); }

/** @param {Element} parent @param {string} tag */
function add(parent, tag, text = '', className = '') {
  return parent.appendChild(Object.assign(document.createElement(tag), {textContent: text, className}));
}

/**
 * What stands between backticks is code.
 * @param {Element} parent @param {string} text
 */
function addProse(parent, text) {
  text.split('`').forEach((part, i) => (i % 2 ? add(parent, 'code', part) : parent.append(part)));
  return parent;
}

/** @param {Element} parent @param {string} text @param {() => void} action */
function addLink(parent, text, action) {
  add(parent, 'button', text, 'link').addEventListener('click', action);
}

/** @param {Element} parent @param {Site} site */
function addSite(parent, {place, source}) {
  parent.append(place);
  if (source) add(parent, 'code', source, 'source');
}

/** @param {Finding} finding @param {number} index */
function addFinding(finding, index) {
  if (finding.group !== (findings[index - 1]?.group ?? '')) add(byId('findings'), 'h2', finding.group);
  const box = add(byId('findings'), 'div', '', finding.group ? 'finding aside' : 'finding');
  const head = add(box, 'button');
  add(head, 'b', `${index + 1}. ${finding.cause}: `);
  addProse(head, finding.headline);
  add(head, 'span', `saves ${finding.saves}`, 'saves');
  head.addEventListener('click', () => choose(`finding-${index + 1}`));
  const list = add(box, 'dl');
  const entry = (/** @type {string} */ term) => {
    add(list, 'dt', term);
    return add(list, 'dd');
  };
  for (const site of finding.sites) addSite(entry('Where'), site);
  for (const [term, text] of [['When', finding.when], ['Host', finding.host], ['Why', finding.evidence],
    ['Safety', finding.safety], ['Fix', finding.fix], ['Check', finding.check]]) {
    if (!text) continue;
    const words = addProse(entry(term), text);
    finding.conflicts.forEach((conflict, i) => {
      if (term === 'Safety' && (opById.has(conflict.first) || opById.has(conflict.second))) {
        addLink(words, `Show ${conflict.buffer}`, () => choose(`buffer-${index + 1}-${i + 1}`));
      }
    });
    const replay = replays.findIndex(one => one.finding === index);
    if (term === 'Fix' && replay > 0) addLink(words, 'Show this fix alone', () => update({fix: replay}));
  }
}

/** @param {Job} ranks */
function addJob({lines, shown, ranks}) {
  byId('job').hidden = false;
  for (const line of lines) add(byId('job-lines'), 'p', line);
  if (shown) add(byId('job-lines'), 'p', `The timeline is that of ${shown}, the slowest.`);
  for (const cells of ranks) {
    const row = add(byId('ranks'), 'tr');
    for (const cell of cells) add(row, 'td', cell);
  }
}

function addLegend() {
  /** @type {Map<number, number>} */
  const waited = new Map();
  for (const op of ops) if (waitColour(op.reason)) waited.set(op.reason, (waited.get(op.reason) ?? 0) + op.wait);
  const drawn = timeline.stretches.reduce((sum, [from, to]) => sum + to - from, 0);
  const reasons = [...waited].filter(([, time]) => time > drawn / 500).sort((a, b) => b[1] - a[1]).slice(0, 5)
    .map(([reason]) => reason);
  const waits = [...new Set(reasons.map(waitColour))].map(colour => [colour,
    `wait: ${reasons.filter(one => waitColour(one) === colour).map(one => timeline.reasons[one][0]).join(', ')}`, 'wait']);
  const kinds = new Set(ops.map(op => KIND_COLOURS[op.kind]));
  for (const [colour, label, kind] of [...[...kinds, 'overlap'].map(name => [name, name]), ...waits]) {
    const entry = add(byId('legend'), 'span', '', kind);
    add(entry, 'i').style.background = `var(--${colour})`;
    entry.append(label ?? '');
  }
}

/** @param {Op} op */
const nameOf = op => `${op.name} (${timeline.streams[op.lane]})`;

/** @param {Element} parent @param {Op} op */
function addOpLink(parent, op) { addLink(parent, nameOf(op), () => choose(`op-${op.number}`)); }

/** @param {Element} parent @param {Op} op */
function tellOfOp(parent, op) {
  const line = add(parent, 'p');
  addOpLink(line, op);
  line.append(`, operation ${op.number}, started at ${timeText(wholeTime(op.start), 6)} and ran for ${timeText(op.length)}. `);
  if (!op.site) return;
  line.append('Issued at ');
  addSite(line, op.site);
}

/** @param {Element} parent @param {Call} call */
function tellOfCall(parent, call) {
  const line = add(parent, 'p');
  add(line, 'code', call.name);
  line.append(` took ${timeText(call.length)} on ${timeline.threads[call.lane]}${call.site ? ', at ' : '.'}`);
  if (call.site) addSite(line, call.site);
}

/**
 * The call that made it wait, unless that is its own.
 * @param {Op} op
 */
function culpritOf(op) {
  const isOrdinary = op.blamed === op.call || timeline.reasons[op.reason][0] === 'stream-order';
  return isOrdinary ? undefined : callById.get(op.blamed);
}

/** @param {Element} parent @param {Op} op */
function tellOfChain(parent, op) {
  const chain = chainOf(op);
  for (const link of chain) {
    tellOfOp(parent, link);
    if (link === op && op.wholeName !== op.name) add(add(parent, 'p', '', 'quiet'), 'code', op.wholeName);
    const awaited = opById.get(link.awaited), call = culpritOf(link);
    add(parent, 'p', `It waited ${timeText(link.wait)} because ${timeline.reasons[link.reason][1]}` +
      `${awaited ? `, until ${nameOf(awaited)} was done` : ''}.`);
    if (call && !chain.some(other => other.call === call.id)) tellOfCall(parent, call);
  }
}

/**
 * What a name in the address stands for: `finding-2`, `buffer-2-1`, `op-17`, `call-40`, `gap-3`.
 * @param {string} name @returns {Marks & {finding: number, tell: (parent: Element) => void}}
 */
function chosenBy(name) {
  const [kind, first, second] = name.split('-'), number = Number(first), finding = findings[number - 1];
  /** @template T @param {Map<number, T>} map @param {number[]} ids */
  const known = (map, ids) => [...new Set(ids)].flatMap(id => map.get(id) ?? []);
  const conflict = finding?.conflicts[Number(second) - 1];
  if (kind === 'finding' && finding) {
    const marks = {ops: known(opById, finding.ops), calls: known(callById, finding.calls)};
    return {...marks, finding: number - 1, tell(parent) {
      addProse(add(parent, 'p'), finding.evidence);
      marks.calls.forEach(call => tellOfCall(parent, call));
      marks.ops.forEach(op => tellOfOp(parent, op));
    }};
  }
  if (kind === 'buffer' && conflict) {
    const users = known(opById, [conflict.first, conflict.second]);
    return {ops: users, calls: [], buffer: users.length ? conflict.buffer : '', finding: number - 1, tell(parent) {
      addProse(add(parent, 'p'), conflict.text);
      users.forEach(op => tellOfOp(parent, op));
    }};
  }
  const op = kind === 'op' && ops.find(one => one.number === number);
  if (op) {
    const chain = chainOf(op);
    return {ops: chain, calls: chain.flatMap(link => culpritOf(link) ?? []).filter(call => call.stall), finding: -1,
      tell: parent => tellOfChain(parent, op)};
  }
  const call = kind === 'call' && callById.get(number);
  if (call) {
    const issued = ops.filter(one => one.call === call.id).slice(0, 1);
    const held = ops.filter(one => call.stall && one.call > call.id && callById.get(one.call)?.lane === call.lane).slice(0, 1);
    return {ops: [...held, ...issued], calls: [call], finding: -1, tell(parent) {
      tellOfCall(parent, call);
      issued.forEach(one => tellOfOp(parent, one));
      if (held.length) add(parent, 'p', 'It held its thread, which only then could issue this:');
      held.forEach(one => tellOfOp(parent, one));
    }};
  }
  const gap = kind === 'gap' && gaps[number];
  if (gap) {
    const next = known(opById, [gap.next]);
    return {ops: next, calls: [], gap, finding: -1, tell(parent) {
      addProse(add(parent, 'p'), `${timeline.gpus[gap.lane]} idle for ${timeText(gap.length)}. ` + (gap.host ?
        `The thread that gave it work again spent ${gap.host}.` : 'The work that came next had been issued already.'));
      next.forEach(one => tellOfChain(parent, one));
    }};
  }
  return {ops: [], calls: [], finding: -1, tell: parent => add(parent, 'p',
    'Click a kernel or a copy to see what it waited for, or an idle time to see what the host did in it.', 'quiet')};
}

/** @param {Replay} replay */
const fixName = ({finding}) => (finding < 0 ? 'all fixes' : `fix ${finding + 1}, ${findings[finding].cause}`);

/** @param {Replay} replay @param {ReturnType<typeof sameWork>} same */
function fixedHeading(replay, {before, after, early, ids}) {
  const lead = `After ${fixName(replay)}${replay.atBest ? ', at best' : ''}: `;
  if (ids?.size === 0) return `${lead}there is no work in view`;
  return `${lead}the same ${ids ? countText(ids.size, 'operation') : 'work'} in ${timeText(after)}, ` +
    `not ${timeText(before)}${early > before / 20 ? `; it begins ${timeText(early)} before earlier work ends` : ''}`;
}
