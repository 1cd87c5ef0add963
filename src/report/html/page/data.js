// The report, as src/report/html/page_data.h writes it. Times are nanoseconds.
'use strict';

/**
 * @typedef {{start: number, length: number}} Bar
 * @typedef {{place: string, source: string}} Site
 * @typedef {Bar & {id: number, lane: number, name: string, site?: Site, stall: number}} Call
 * @typedef {Bar & {id: number, number: number, lane: number, kind: number, name: string,
 *   wholeName: string, site?: Site, step: number, wait: number, reason: number, awaited: number,
 *   blamed: number, call: number}} Op
 * @typedef {Bar & {next: number, lane: number, name: string, host: string}} Gap
 * @typedef {{buffer: string, text: string, first: number, second: number}} Conflict
 * @typedef {{cause: string, group: string, headline: string, when: string, saves: string,
 *   host: string, evidence: string, safety: string, fix: string, check: string, ops: number[],
 *   calls: number[], conflicts: Conflict[], sites: Site[]}} Finding
 * @typedef {{bin: number, lanes: string[]}} Summary
 * @typedef {{length: number, finding: number, atBest: boolean, moves?: number[], summary?: Summary,
 *   progress?: number[]}} Replay
 * @typedef {{start: number, ends: number[], numbers: number[], warmUp: number, slow: number[],
 *   median: number}} Steps
 * @typedef {{lines: string[], shown: string, ranks: string[][], bounds: number[],
 *   waits: {name: string, late: boolean, times: number[]}[]}} Job
 */

/**
 * @type {{title: string, verdict: string, serialized: boolean, limit: string, findings: Finding[],
 *   notes: string[], opening: {step: number, op: number, isEvidence: boolean}, steps: ?Steps,
 *   job: ?Job, replays: Replay[], timeline: {length: number, stretches: number[][],
 *   spans: number[][], streams: string[], threads: string[], gpus: string[], ops: number[][],
 *   calls: number[][], gaps: number[][], sites: Site[], texts: string[], reasons: string[][]}}}
 */
const report = JSON.parse(document.getElementById('data')?.textContent ?? '');
const {timeline, steps, job, findings, replays} = report;

/** @type {Op[]} by start */
const ops = timeline.ops.map(([id, number, lane, kind, name, wholeName, site, step, start, length,
  wait, reason, awaited, blamed, call]) => ({
  id, number, lane, kind, name: timeline.texts[name], wholeName: timeline.texts[wholeName],
  site: timeline.sites[site], step, start, length, wait, reason, awaited, blamed, call}));
/** @type {Call[]} */
const calls = timeline.calls.map(([id, lane, name, site, start, length, stall]) => (
  {id, lane, name: timeline.texts[name], site: timeline.sites[site], start, length, stall}));
/** @type {Gap[]} by start */
const gaps = timeline.gaps.map(([next, lane, name, host, start, length]) => (
  {next, lane, name: timeline.texts[name], host: timeline.texts[host], start, length}));
const opById = new Map(ops.map(op => [op.id, op]));
const callById = new Map(calls.map(call => [call.id, call]));

/** @param {Bar} bar */
const endOf = bar => bar.start + bar.length;

/** @param {number} time */
function timeText(time, digits = 3) {
  const scale = Math.min(3, Math.max(0, Math.floor(Math.log10(Math.abs(time) || 1) / 3)));
  return `${Number((time / 1000 ** scale).toPrecision(digits))} ${['ns', 'µs', 'ms', 's'][scale]}`;
}

/** @param {number} count @param {string} word */
const countText = (count, word) => `${count.toLocaleString('en')} ${word}${count === 1 ? '' : 's'}`;

/**
 * The index of the first item for which `isPast` holds.
 * @template T @param {T[]} items @param {(item: T) => boolean} isPast
 */
function bisect(items, isPast) {
  let low = 0;
  for (let high = items.length; low < high;) {
    const middle = (low + high) >> 1;
    if (isPast(items[middle])) high = middle; else low = middle + 1;
  }
  return low;
}

/**
 * As the findings give it: with what lies between the stretches of a long run.
 * @param {number} time
 */
function wholeTime(time) {
  const span = timeline.spans[bisect(timeline.spans, ([offset]) => offset > time) - 1];
  return span ? time - span[0] + span[1] : time;
}

/** @param {number} index @returns {Bar} */
function stepAt(index) {
  const start = steps?.ends[index - 1] ?? steps?.start ?? 0;
  return {start, length: (steps?.ends[index] ?? start) - start};
}

/**
 * Between the stretches of a long run, steps are not counted one by one.
 * @param {number} index
 */
const stepName = index => (steps?.numbers.length ? `step ~${steps.numbers[index]}` : `step ${index + 1}`);

/**
 * The bars of one row.
 * @template {Bar} T
 */
class Track {
  /** @param {T[]} bars */
  constructor(bars) {
    this.bars = bars.sort((a, b) => a.start - b.start);
    let reached = 0;
    /** The latest end so far. */
    this.reach = bars.map(bar => (reached = Math.max(reached, endOf(bar))));
  }

  /**
   * The indexes between which all bars are that touch this time.
   * @param {number} from @param {number} to
   */
  span(from, to) {
    return [bisect(this.reach, end => end > from), bisect(this.bars, bar => bar.start >= to)];
  }

  /** @param {number} from @param {number} to */
  within(from, to) {
    return this.bars.slice(...this.span(from, to)).filter(bar => endOf(bar) > from);
  }
}

/**
 * @template {Bar & {lane: number}} T
 * @param {T[]} bars @param {string[]} names
 */
function tracksOf(bars, names) {
  const lanes = names.map(() => /** @type {T[]} */ ([]));
  for (const bar of bars) lanes[bar.lane].push(bar);
  return lanes.map(lane => new Track(lane));
}

const MOST_TIERS = 8;

/**
 * Parts a stream's work into rows in which it does not overlap. It does in a graph's branches, and
 * after a fix that moves some of it to another stream.
 * @param {Track<Op>} stream
 */
function tiersOf(stream) {
  /** @type {Op[][]} */
  const tiers = [[]];
  for (const op of stream.bars) {
    // A kernel may begin a little before the one that it follows has ended.
    const free = tiers.filter(tier => !tier.length || endOf(tier[tier.length - 1]) <= op.start + op.length / 4);
    const tier = free.find(one => one.at(-1)?.kind === op.kind) ?? free[0] ??
      (tiers.length < MOST_TIERS ? tiers[tiers.push([]) - 1] : tiers[op.id % MOST_TIERS]);
    tier.push(op);
  }
  return tiers.map(tier => new Track(tier));
}

/** The work as recorded, or as a replay has it. */
class Run {
  /** @param {Replay} replay */
  constructor(replay) {
    this.replay = replay;
    const {moves} = replay;
    let start = 0;
    /** In the order of the recording. */
    this.ops = moves ? ops.map((op, i) => (
      {...op, start: (start += moves[2 * i]), length: op.length + moves[2 * i + 1], wait: 0})) : ops;
    let reached = 0;
    this.reach = this.ops.map(op => (reached = Math.max(reached, endOf(op))));
    this.streams = tracksOf(this.ops, timeline.streams);
    this.tiers = this.streams.map(tiersOf);
    /** By id, for work that is not in its stream's first row. */
    this.tierOf = new Map(this.tiers.flatMap(tiers => tiers.slice(1).flatMap(
      (tier, i) => tier.bars.map(op => [op.id, i + 1]))));

    /** @type {Bar[]} */
    const shaded = [];
    let done = 0;
    reached = 0;
    for (const op of new Track([...this.ops]).bars) {
      const from = Math.max(op.start, done), to = Math.min(endOf(op), reached);
      if (to > from) shaded.push({start: from, length: (done = to) - from});
      reached = Math.max(reached, endOf(op));
    }
    this.overlaps = new Track(shaded);

    /** @type {Map<number, number>} */
    const ends = new Map();
    for (const op of this.ops) ends.set(op.step, Math.max(ends.get(op.step) ?? 0, endOf(op)));
    const endOfStep = (/** @type {number} */ index) => ends.get(index) ?? NaN;
    this.steps = new Track((steps?.ends ?? []).map((_, index) => ({index, ...(moves ? {
      start: endOfStep(index - 1), length: endOfStep(index) - endOfStep(index - 1),
    } : stepAt(index))})).filter(step => step.length > 0 &&
      (!moves || isDetailed(stepAt(step.index).start, endOf(stepAt(step.index))))));
  }
}

/**
 * Whether all work in this time is there.
 * @param {number} from @param {number} to
 */
const isDetailed = (from, to) => timeline.stretches.some(([first, last]) => first <= from && to <= last);

/** @type {Run[]} */
const runs = [];
/**
 * The first is the recording.
 * @param {number} index
 */
const runOf = index => runs[index] ?? (runs[index] = new Run(replays[index]));

/**
 * Where a replay has the work of a part of the recording. `before` and `after` are how long the run
 * takes to get through that work, counted from the end of all earlier work.
 * @param {Run} run @param {number} from @param {number} to
 * @returns {{from: number, before: number, after: number, early: number, ids?: Set<number>}}
 */
function sameWork(run, from, to) {
  const {progress, length} = run.replay;
  if (to - from >= timeline.length) return {from: 0, before: timeline.length, after: length, early: 0};
  if (progress && !isDetailed(from, to)) {
    const reached = (/** @type {number} */ time) => {
      const at = time / timeline.length * (progress.length - 1), i = Math.min(Math.floor(at), progress.length - 2);
      return progress[i] + (at - i) * (progress[i + 1] - progress[i]);
    };
    return {from: reached(from), before: to - from, after: reached(to) - reached(from), early: 0};
  }
  const recorded = runOf(0);
  const first = bisect(recorded.reach, end => end > from), last = bisect(ops, op => op.start >= to);
  if (first >= last) return {from: run.reach[first - 1] ?? 0, before: 0, after: 0, early: 0, ids: new Set()};
  const same = run.ops.slice(first, last);
  const earliest = same.reduce((least, op) => Math.min(least, op.start), Infinity);
  const follows = first > 0 && isDetailed(ops[first - 1].start, to);
  const begun = follows ? run.reach[first - 1] : earliest;
  const begunBefore = follows ? recorded.reach[first - 1] : ops[first].start;
  return {
    // It begins at the same place as above, unless it then fits no more.
    from: Math.max(0, Math.min(earliest, Math.max(earliest - (ops[first].start - from),
      run.reach[last - 1] - (to - from)))),
    before: recorded.reach[last - 1] - begunBefore,
    after: run.reach[last - 1] - begun,
    early: Math.max(0, begun - earliest) - Math.max(0, begunBefore - ops[first].start),
    ids: new Set(same.map(op => op.id)),
  };
}

/**
 * What it waited for, what that waited for, and so on.
 * @param {Op} op
 */
function chainOf(op) {
  const chain = [op];
  // One's own stream is where any chain goes on for ever.
  for (let at = op; chain.length < 5 && timeline.reasons[at.reason][0] !== 'stream-order';) {
    const awaited = opById.get(at.awaited);
    if (!awaited || chain.includes(awaited)) break;
    chain.push(at = awaited);
  }
  return chain;
}
