// Draws the run from afar: how long each step took, and how long each rank waited in it.

/**
 * A figure with a column for each step. A click on one shows it on the timeline.
 * @typedef {{canvas: HTMLCanvasElement, draw: (from: number, to: number) => void,
 *   at: (x: number, y: number) => ?{bar: Bar, text: string}}} Chart
 */

/** @param {string} id @param {string} caption */
function openFigure(id, caption) {
  const figure = byId(id), canvas = /** @type {HTMLCanvasElement} */ (figure.querySelector('canvas'));
  figure.hidden = false;
  add(/** @type {Element} */ (figure.firstElementChild), 'span', caption);
  canvas.setAttribute('aria-label', caption);
  return canvas;
}

/** @param {Pen} pen @param {number} first @param {number} last */
function outlineColumns(pen, first, last) {
  pen.use('text').strokeRect(pen.x(first), 0.5, Math.max(pen.x(last) - pen.x(first), 2), pen.height - 1);
}

/**
 * Where a time is, counted in the columns that have these edges.
 * @param {number[]} edges @param {number} time
 */
function placeAmong(edges, time) {
  const i = Math.min(Math.max(bisect(edges, edge => edge > time) - 1, 0), edges.length - 2);
  return i + Math.min(Math.max((time - edges[i]) / (edges[i + 1] - edges[i] || 1), 0), 1);
}

/** @param {Steps} all @returns {Chart} */
function stepChart(all) {
  const lengths = all.ends.map((_, i) => stepAt(i).length), slow = new Set(all.slow), edges = [all.start, ...all.ends];
  const canvas = openFigure('steps', `Step times: ${countText(lengths.length, 'step')}` +
    `${all.numbers.length ? ' that were analyzed' : ''}, median ${timeText(all.median)}` +
    `${all.warmUp ? '; warm-up in grey' : ''}${slow.size ? '; slow ones in orange' : ''}`);
  // Warm-up can be a thousand times as long, and is cut off.
  const tallest = Math.min(lengths.slice(all.warmUp).reduce((a, b) => Math.max(a, b), 1), 8 * all.median) * 1.1;
  let pen = new Pen(canvas, 1);
  /**
   * The longest of the steps that share a pixel.
   * @param {number} first @param {number} last
   */
  const longest = (first, last) => {
    let best = first;
    for (let i = first + 1; i < Math.min(last, lengths.length); ++i) if (lengths[i] > lengths[best]) best = i;
    return best;
  };
  return {
    canvas,
    draw(from, to) {
      pen = new Pen(canvas, 44, 0, lengths.length);
      const together = Math.ceil(pen.pixel), width = together / pen.pixel;
      for (let first = 0; first < lengths.length; first += together) {
        const i = longest(first, first + together), height = Math.min(1, lengths[i] / tallest) * pen.height;
        pen.use(i < all.warmUp ? 'idle' : slow.has(i) ? 'order' : 'kernel', 0.8)
          .fillRect(pen.x(first), pen.height - height, width - (width > 3 ? 1 : 0), height);
      }
      const y = pen.height * (1 - all.median / tallest);
      pen.label(`median ${timeText(all.median)}`, Math.min(Math.max(y, 7), pen.height - 7));
      outlineColumns(pen, placeAmong(edges, from), placeAmong(edges, to));
    },
    at(x) {
      const first = Math.floor(pen.time(x));
      if (first < 0 || first >= lengths.length) return null;
      const i = longest(first, Math.floor(pen.time(x + 1)));
      return {bar: stepAt(i), text: `${stepName(i)}: ${timeText(lengths[i])}`};
    },
  };
}

/** @param {Job} ranks @returns {Chart} */
function waitChart({waits, bounds}) {
  const most = waits.reduce((a, rank) => Math.max(a, ...rank.times), 1), columns = bounds.length - 1;
  const canvas = openFigure('waits', 'Ranks against steps: the stronger the colour, the longer it waited for ' +
    `the others, up to ${timeText(most)}. A late rank waits least.`);
  // Each column lies under its step in the figure above.
  const edges = steps ? [steps.start, ...steps.ends] : bounds, places = bounds.map(time => placeAmong(edges, time));
  const row = Math.min(15, 120 / waits.length);
  // Where ranks share a pixel, the one that waits least must be the one that shows.
  const together = Math.ceil(1 / row);
  /** @param {number} first @param {number} column */
  const least = (first, column) => waits.slice(first, first + together)
    .reduce((best, rank) => (rank.times[column] < best.times[column] ? rank : best));
  let pen = new Pen(canvas, 1);
  return {
    canvas,
    draw(from, to) {
      pen = new Pen(canvas, Math.ceil(row * waits.length), 0, edges.length - 1);
      for (let first = 0; first < waits.length; first += together) {
        for (let column = 0; column < columns; ++column) {
          const width = (places[column + 1] - places[column]) / pen.pixel;
          pen.use('communication', 0.06 + 0.94 * least(first, column).times[column] / most)
            .fillRect(pen.x(places[column]), first * row, width - (width > 6 ? 1 : 0), together * row - (row > 4 ? 1 : 0));
        }
      }
      // The late ones are named first, and then as many as there is room for.
      /** @type {number[]} */
      const taken = [];
      for (const late of [true, false]) {
        waits.forEach((rank, i) => {
          const y = Math.min(Math.max((i + 0.5) * row, 6), pen.height - 6);
          if (rank.late !== late || taken.some(other => Math.abs(other - y) < 12)) return;
          taken.push(y);
          pen.label(rank.name + (late ? ', late' : ''), y, late ? 'order' : 'quiet');
        });
      }
      outlineColumns(pen, placeAmong(edges, from), placeAmong(edges, to));
    },
    at(x, y) {
      const column = bisect(places, place => place > pen.time(x)) - 1, first = Math.floor(y / row / together) * together;
      if (column < 0 || column >= columns || first < 0 || first >= waits.length) return null;
      const rank = least(first, column), bar = {start: bounds[column], length: bounds[column + 1] - bounds[column]};
      return {bar, text: `${rank.name} waited ${timeText(rank.times[column])} of ${timeText(bar.length)}`};
    },
  };
}
