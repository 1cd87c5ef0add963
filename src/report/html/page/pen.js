// Draws on a canvas in the page's colours, with time running from left to right.

const LABELS = 124;

class Pen {
  /**
   * Clears the canvas.
   * @param {HTMLCanvasElement} canvas @param {number} height
   */
  constructor(canvas, height, from = 0, to = 1) {
    canvas.style.height = `${height}px`;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    this.width = Math.max(canvas.clientWidth - LABELS - 6, 1);
    this.height = height;
    this.from = from;
    this.to = to;
    this.style = getComputedStyle(canvas);
    /** @type {Map<string, string>} */
    this.colours = new Map();
    this.ink = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
    this.ink.scale(devicePixelRatio, devicePixelRatio);
    this.ink.font = '12px system-ui, sans-serif';
    this.ink.textBaseline = 'middle';
  }

  get pixel() { return (this.to - this.from) / this.width; }
  /**
   * Far enough out to be unseen, and near enough to be drawn right.
   * @param {number} time
   */
  x(time) { return Math.min(Math.max(LABELS + (time - this.from) / this.pixel, -1e4), 1e4); }
  /** @param {number} x */
  time(x) { return this.from + (x - LABELS) * this.pixel; }

  /** @param {string} colour a variable of the style sheet, or #RGB */
  use(colour, alpha = 1) {
    if (!this.colours.has(colour)) {
      this.colours.set(colour, colour.startsWith('#') ? colour : this.style.getPropertyValue(`--${colour}`));
    }
    this.ink.fillStyle = this.ink.strokeStyle = this.colours.get(colour) ?? '';
    this.ink.globalAlpha = alpha;
    return this.ink;
  }

  /**
   * Visits the bars in view, but only one or two for each pixel, and the one after them.
   * @template {Bar} T @param {Track<T>} track @param {(bar: T, x: number, width: number) => void} visit
   */
  each(track, visit) {
    const {bars} = track, [first, last] = track.span(this.from, this.to);
    for (let i = first; i <= Math.min(last, bars.length - 1); ++i) {
      const bar = bars[i], x = this.x(bar.start);
      visit(bar, x, this.x(endOf(bar)) - x);
      if (bars[i + 2]?.start < bar.start + this.pixel) {
        i = bisect(bars, other => other.start >= bar.start + this.pixel) - 2;
      }
    }
  }

  /**
   * As much of the text as fits.
   * @param {string} text @param {number} x @param {number} y @param {number} width
   */
  caption(text, x, y, width) {
    const left = Math.max(x, LABELS), room = Math.min(x + width, LABELS + this.width) - left - 6;
    if (room < 26) return;
    let letters = Math.min(text.length, Math.ceil(room / 5));
    while (letters > 0 && this.ink.measureText(text.slice(0, letters)).width > room) --letters;
    this.ink.fillText(text.slice(0, letters), left + 3, y);
  }

  /**
   * A row's name.
   * @param {string} text @param {number} y
   */
  label(text, y, colour = 'quiet') {
    this.use(colour).fillText(text.length > 22 ? `${text.slice(0, 12)}…${text.slice(-9)}` : text, 6, y, LABELS - 10);
  }
}
