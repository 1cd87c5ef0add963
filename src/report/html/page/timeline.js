// Draws threads, idle times and streams, a row for each.

const ROW = 22, AXIS = 18;
/** With more rows of a kind than this, those that are empty in the view are left out. */
const FEW_ROWS = 10;
const KIND_COLOURS = ['kernel', 'copy', 'copy', 'communication'];

/** Waits of one colour have one kind of remedy. Others are too ordinary to draw. */
const WAIT_COLOURS = new Map(Object.entries({
  order: 'null-stream event-wait inferred-order host-callback graph-edge',
  'host-wait': 'host-sync blocking-copy pageable-memory free launch-blocking launch-queue-full',
  driver: 'lazy-loading stack-growth shared-connection',
  resource: 'gpu-full copy-engine-busy shared-gpu',
  idle: 'host-time call-cost other-thread recorder unexplained',
}).flatMap(([colour, reasons]) => reasons.split(' ').map(reason => [reason, colour])));

/** @param {number} reason */
const waitColour = reason => WAIT_COLOURS.get(timeline.reasons[reason][0]);

const threadTracks = tracksOf(calls, timeline.threads);
const gapTracks = tracksOf(gaps, timeline.gpus);

/**
 * @typedef {{kind: 'thread' | 'gap' | 'stream', lane: number, name: string, tier?: number}} Row
 * @typedef {{ops: Op[], calls: Call[], gap?: Gap, buffer?: string}} Marks what is outlined and linked
 * @typedef {{run: Run, from: number, to: number, rows: Row[], marks: Marks,
 *   isBright: (op: Op) => boolean}} Scene
 */

/**
 * The rows that a part of the recording needs.
 * @param {number} from @param {number} to
 */
function rowsFor(from, to) {
  const {summary} = replays[0], whole = isDetailed(from, to);
  /** @param {Row['kind']} kind @param {string[]} names @param {Track<Bar>[]} tracks @returns {Row[]} */
  const rows = (kind, names, tracks) => names.map((name, lane) => ({kind, lane, name})).filter(({lane}) => {
    const [first, last] = tracks[lane].span(from, to);
    return names.length <= FEW_ROWS || first < last || (kind === 'stream' && !whole && summary &&
      /[1-9]/.test(summary.lanes[lane].slice(from / summary.bin, to / summary.bin + 1)));
  });
  return [...rows('thread', timeline.threads, threadTracks),
    ...rows('gap', timeline.gpus.map(name => `${name} idle`), gapTracks),
    // The heading names the rank.
    ...rows('stream', timeline.streams.map(name => name.replace(` of ${job?.shown}`, '')), runOf(0).streams)];
}

/**
 * With a further row under a stream wherever its work overlaps in this view.
 * @param {Row[]} rows @param {Run} run @param {number} from @param {number} to
 */
const withTiers = (rows, run, from, to) => rows.flatMap(row => (row.kind !== 'stream' ? [row] :
  run.tiers[row.lane].flatMap((track, tier) => {
    const [first, last] = track.span(from, to);
    return tier === 0 ? [row] : first < last ? [{...row, tier, name: '+ beside it'}] : [];
  })));

class Panel {
  /** @param {Element} section */
  constructor(section) {
    this.section = /** @type {HTMLElement} */ (section);
    this.heading = /** @type {HTMLElement} */ (section.querySelector('h2'));
    this.scroller = /** @type {HTMLElement} */ (section.querySelector('.scrolls'));
    this.canvas = /** @type {HTMLCanvasElement} */ (section.querySelector('canvas'));
    this.top = AXIS * (steps ? 2 : 1);
    this.pen = new Pen(this.canvas, 1);
    /** @type {Scene | undefined} */
    this.scene = undefined;
    this.scroller.addEventListener('scroll', () => this.draw());
  }

  /**
   * Gives it the height that it wants, of which the page's layout may leave less.
   * @param {Scene} scene
   */
  set(scene) {
    this.scene = {...scene, rows: withTiers(scene.rows, scene.run, scene.from, scene.to)};
    const height = this.top + ROW * this.scene.rows.length + 2;
    /** @type {HTMLElement} */ (this.scroller.lastElementChild).style.height = `${height}px`;
    this.canvas.style.height = '0';
    // With many rows, each panel gets a like share of the room.
    this.section.style.maxHeight = `${Math.min(height + this.heading.offsetHeight + 14, innerHeight)}px`;
  }

  /**
   * Of the row that a bar is drawn in.
   * @param {Row['kind']} kind @param {{lane: number, id?: number}} bar
   */
  indexOf(kind, {lane, id}) {
    const tier = kind === 'stream' ? this.scene?.run.tierOf.get(id ?? -1) : undefined;
    return this.scene?.rows.findIndex(row => row.kind === kind && row.lane === lane && row.tier === tier) ?? -1;
  }

  /**
   * Of the row's middle.
   * @param {number} index
   */
  y(index) { return this.top + ROW * (index + 0.5) - this.scroller.scrollTop; }

  /** @param {Op} op */
  scrollTo(op) {
    const index = this.indexOf('stream', op), y = this.y(index);
    if (index >= 0 && (y < this.top || y > this.scroller.clientHeight)) {
      this.scroller.scrollTop += y - (this.top + this.scroller.clientHeight) / 2;
    }
  }

  /**
   * The bar at a point, or else the work whose wait is drawn there.
   * @param {number} x @param {number} y @returns {{op?: Op, call?: Call, gap?: Gap, step?: number}}
   */
  at(x, y) {
    if (!this.scene || x < LABELS) return {};
    const {run, rows} = this.scene, time = this.pen.time(x), near = 3 * this.pen.pixel;
    /** @template {Bar} T @param {Track<T>} track */
    const nearest = track => track.within(time - near, time + near).reduce(
      (/** @type {T | undefined} */ best, bar) => (best && away(best) < away(bar) ? best : bar), undefined);
    const away = (/** @type {Bar} */ bar) => Math.max(bar.start - time, time - endOf(bar), 0);
    if (y < this.top) return {step: nearest(run.steps)?.index};
    const row = rows[Math.floor((y - this.top + this.scroller.scrollTop) / ROW)];
    if (!row) return {};
    if (row.kind === 'thread') return {call: nearest(threadTracks[row.lane])};
    if (row.kind === 'gap') return {gap: nearest(gapTracks[row.lane])};
    const track = run.tiers[row.lane][row.tier ?? 0], next = track.bars[bisect(track.bars, op => op.start > time)];
    const found = nearest(track) ?? (next && next.start - next.wait <= time ? next : undefined);
    return {op: opById.get(found?.id ?? -1)};
  }

  /** @param {Scene} scene */
  drawAxis({run, from, to}) {
    const {pen} = this;
    pen.use('page').fillRect(0, 0, LABELS + pen.width + 6, this.top);
    const power = 10 ** Math.floor(Math.log10(pen.pixel * 100));
    const step = power * ([1, 2, 5].find(factor => factor * power >= pen.pixel * 100) ?? 10);
    const clock = run.replay.moves ? (/** @type {number} */ time) => time : wholeTime;
    const shift = clock(from) - from;
    for (let time = Math.ceil((from + shift) / step) * step - shift; time <= to; time += step) {
      pen.use('line').fillRect(pen.x(time), 0, 1, AXIS);
      const digits = Math.max(3, Math.ceil(Math.log10(clock(time) / step || 1)) + 1);
      pen.use('quiet').fillText(clock(time) ? timeText(clock(time), digits) : '0', pen.x(time) + 4, AXIS / 2);
    }
    pen.each(run.steps, (step, x, width) => {
      pen.use('text', step.index % 2 ? 0.06 : 0.14).fillRect(x, AXIS, width, AXIS - 2);
      if (width > 12) pen.use('quiet', 0.6).fillRect(x + width, AXIS, 1, pen.height);
      const name = stepName(step.index), words = [`${name}: ${timeText(step.length)}`, name, name.slice(5)];
      const room = Math.min(x + width, LABELS + pen.width) - Math.max(x, LABELS) - 6;
      const fitting = words.find(text => pen.ink.measureText(text).width <= room);
      if (fitting) pen.use('text').fillText(fitting, Math.max(x, LABELS) + 3, 1.5 * AXIS - 1);
    });
  }

  /** @param {Scene} scene @param {Row} row @param {number} y */
  drawStream({run, isBright}, {lane, tier}, y) {
    const {pen} = this, track = run.tiers[lane][tier ?? 0], summary = tier ? undefined : run.replay.summary;
    const drawn = timeline.stretches.flatMap(([first, last]) => {
      const from = bisect(ops, op => op.start >= first), to = bisect(ops, op => op.start >= last);
      return summary && to > from ? [[first && run.ops[from].start, run.reach[to - 1]]] : [];
    });
    for (let x = LABELS; summary && x < LABELS + pen.width; ++x) {
      const time = pen.time(x), busy = Number(summary.lanes[lane][Math.floor(time / summary.bin)] ?? 0);
      if (busy && !drawn.some(([from, to]) => from <= time && time <= to)) {
        pen.use('kernel', 0.12 + 0.04 * busy).fillRect(x, y - 8, 1, 16);
      }
    }
    pen.each(track, (op, x, width) => {
      const alpha = isBright(op) ? 1 : 0.2, colour = waitColour(op.reason);
      if (colour && op.wait > 0) {
        const since = pen.x(op.start - op.wait);
        pen.use(colour, alpha).fillRect(since, y - 2, x - since, 4);
      }
      // Work that is thinner than a pixel must not make the GPU look busy.
      const half = width < 0.5 && op.wait > 2 * op.length && track.bars.length > 500 ? 4 : 8;
      pen.use(KIND_COLOURS[op.kind], alpha)
        .fillRect(x, y - half, Math.max(width - (width > 4 ? 1 : 0), 1.5), 2 * half);
      pen.use(KIND_COLOURS[op.kind] === 'copy' ? '#000' : '#fff', alpha);
      pen.caption(op.name, x, y, width);
    });
  }

  /** @param {Scene} scene @param {Row} row @param {number} y */
  drawRow(scene, row, y) {
    const {pen} = this, {kind, lane} = row;
    if (kind === 'stream') return this.drawStream(scene, row, y);
    /** @param {string} name @param {string} colour @param {string} ink @param {number} x @param {number} width */
    const draw = (name, colour, ink, x, width) => {
      pen.use(colour).fillRect(x, y - 7, Math.max(width - 1, 1), 14);
      pen.use(ink);
      pen.caption(name, x, y, width);
    };
    if (kind === 'gap') return pen.each(gapTracks[lane], (gap, x, width) => draw(gap.name, 'gap', 'text', x, width));
    pen.each(threadTracks[lane], (call, x, width) => draw(call.name, waitColour(call.stall) ?? 'call', '#000', x, width));
  }

  /** @param {Scene} scene */
  drawMarks({run, marks}) {
    const {pen} = this, ink = pen.use('text');
    /** @param {Bar & {lane: number}} bar @param {Row['kind']} kind */
    const outline = (bar, kind) => {
      const index = this.indexOf(kind, bar), y = this.y(index), x = pen.x(bar.start), end = pen.x(endOf(bar));
      if (index >= 0) ink.strokeRect(x, y - 9, Math.max(end - x, 2), 18);
      return {x, end, y};
    };
    /** @param {number} fromX @param {number} fromY @param {number} x @param {number} y */
    const arrow = (fromX, fromY, x, y) => {
      const [bendX, bendY] = fromY === y ? [(fromX + x) / 2, y - 20] : [Math.min(fromX, x) - 14, (fromY + 2 * y) / 3];
      ink.stroke(new Path2D(`M${fromX} ${fromY}Q${bendX} ${bendY} ${x} ${y}`));
      ink.save();
      ink.translate(x, y);
      ink.rotate(Math.atan2(y - bendY, x - bendX));
      ink.fill(new Path2D('M1 0l-9 -4.5v9z'));
      ink.restore();
    };
    ink.lineWidth = 2;
    const boxes = marks.ops.map(op => outline(run.ops[ops.indexOf(op)], 'stream'));
    const held = new Map(run.replay.moves ? [] : marks.calls.map(call => [call.id, outline(call, 'thread')]));
    if (marks.gap && !run.replay.moves) outline(marks.gap, 'gap');
    ink.lineWidth = 1.5;
    if (marks.buffer) {
      const [first, second] = boxes;
      ink.setLineDash([4, 3]);
      if (second) arrow(first.end, first.y, second.x, second.y);
      ink.setLineDash([]);
      const width = ink.measureText(marks.buffer).width + 8;
      const x = Math.max(LABELS, Math.min(first.end - width - 16, LABELS + pen.width - width));
      const y = first.y + (first.y + 28 < pen.height ? 11 : -29);
      pen.use('text').fillRect(x, y, width, 17);
      pen.use('page').fillText(marks.buffer, x + 4, y + 9);
      return;
    }
    if (run.replay.moves) return;
    marks.ops.forEach((op, i) => {
      const {x, y} = boxes[i], awaited = boxes[marks.ops.findIndex(other => other.id === op.awaited)];
      // The wait went through a call that held the host, or else straight from stream to stream.
      const call = [...held].find(([id, box]) => (id === op.blamed && callById.get(id)?.stall) ||
        (i === 0 && !awaited && box.end <= x))?.[1];
      const before = awaited ?? (i === 0 && call ? boxes[1] : undefined);
      if (call && before && before.end <= call.end + 1) arrow(before.end, before.y, call.end, call.y);
      if (call) arrow(call.end, call.y, x, y); else if (awaited) arrow(awaited.end, awaited.y, x, y);
    });
  }

  draw() {
    const {scene, canvas} = this;
    if (!scene || this.section.hidden) return;
    const pen = this.pen = new Pen(canvas, this.scroller.clientHeight, scene.from, scene.to);
    const first = Math.floor(this.scroller.scrollTop / ROW);
    const rows = scene.rows.slice(first, first + Math.ceil((pen.height - this.top) / ROW) + 1);
    const streamsTop = this.y(scene.rows.findIndex(row => row.kind === 'stream')) - ROW / 2;
    const shade = pen.use('overlap');
    shade.beginPath();
    pen.each(scene.run.overlaps, (_, x, width) => shade.rect(x, streamsTop, width, ROW * scene.rows.length));
    shade.fill();
    rows.forEach((row, i) => this.drawRow(scene, row, this.y(first + i)));
    this.drawMarks(scene);
    this.drawAxis(scene);
    pen.use('page').fillRect(0, 0, LABELS - 2, pen.height);
    canvas.dataset.view = `${Math.round(scene.from)} ${Math.round(scene.to)}`;
    canvas.replaceChildren();
    rows.forEach((row, i) => {
      const y = this.y(first + i);
      if (y < this.top || y > pen.height) return;
      pen.label(row.name, y);
      add(canvas, 'p', row.name);  // for screen readers
    });
  }
}
