// The map's canvas: dots from afar, and the pictures themselves once few are in view.

const MOST_PICTURES = 160;
const MOST_KEPT = 1500;
const REACH = 14; // pixels from a dot that still point at it

export class Chart {
  constructor(canvas, { x, y }, handlers) {
    Object.assign(this, { canvas, x, y, centre: [0.5, 0.5], scale: 1, pictures: new Map(), pointers: new Map(), marked: null }, handlers);
    new ResizeObserver(() => this.redraw()).observe(canvas);
    canvas.addEventListener("wheel", (event) => { event.preventDefault(); this.zoom(Math.exp(-event.deltaY / (event.deltaMode ? 12 : 400)), event.offsetX, event.offsetY); }, { passive: false });
    canvas.addEventListener("pointerdown", (event) => { canvas.setPointerCapture(event.pointerId); this.pointers.set(event.pointerId, [event.offsetX, event.offsetY]); this.travel = 0; });
    canvas.addEventListener("pointermove", (event) => this.move(event));
    canvas.addEventListener("pointerup", (event) => { if (this.pointers.delete(event.pointerId) && this.travel < 6) this.open(this.nearest(event.offsetX, event.offsetY, this.reach)); });
    canvas.addEventListener("pointercancel", (event) => this.pointers.delete(event.pointerId));
    canvas.addEventListener("pointerleave", () => this.point(null));
    canvas.addEventListener("keydown", (event) => this.press(event));
  }

  get size() { return [this.canvas.clientWidth, this.canvas.clientHeight]; }
  get unit() { return 0.94 * Math.min(...this.size) * this.scale; }
  get origin() { return this.size.map((side, axis) => side / 2 - this.centre[axis] * this.unit); }

  colour(groups, only) {
    this.colours = new Array(this.x.length).fill(null);
    for (const group of only ? [only] : groups) for (const at of group.points) this.colours[at] = group.colour;
    this.redraw();
  }

  pan(dx, dy) {
    this.centre = [dx, dy].map((step, axis) => Math.min(1, Math.max(0, this.centre[axis] - step / this.unit)));
    this.redraw();
  }

  zoom(factor, left = this.size[0] / 2, top = this.size[1] / 2) {
    const before = this.scale;
    this.scale = Math.min(400, Math.max(1, before * factor));
    const growth = this.scale / before - 1;
    this.pan((this.size[0] / 2 - left) * growth, (this.size[1] / 2 - top) * growth);
  }

  move({ pointerId, offsetX, offsetY }) {
    const before = this.pointers.get(pointerId);
    if (!before) return this.point(this.nearest(offsetX, offsetY, this.reach));
    const other = [...this.pointers].find(([id]) => id !== pointerId)?.[1];
    const [dx, dy] = [offsetX - before[0], offsetY - before[1]];
    this.pointers.set(pointerId, [offsetX, offsetY]);
    this.travel += other ? 100 : Math.hypot(dx, dy);
    if (other) this.zoom(Math.hypot(offsetX - other[0], offsetY - other[1]) / (Math.hypot(before[0] - other[0], before[1] - other[1]) || 1), ...other);
    else this.pan(dx, dy);
  }

  press(event) {
    const middle = () => this.nearest(this.size[0] / 2, this.size[1] / 2, Infinity);
    const action = {
      ArrowLeft: () => this.pan(40, 0), ArrowRight: () => this.pan(-40, 0), ArrowUp: () => this.pan(0, 40), ArrowDown: () => this.pan(0, -40),
      "+": () => this.zoom(1.4), "=": () => this.zoom(1.4), "-": () => this.zoom(1 / 1.4), Enter: () => this.open(middle()),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
    if (event.key !== "Enter") this.point(middle());
  }

  open(at) { if (at !== null) this.onOpen(at); }

  point(at) {
    if (at !== this.marked) this.redraw();
    this.marked = at;
    this.canvas.style.cursor = at === null ? "grab" : "pointer";
    this.onPoint(at);
  }

  nearest(left, top, reach) {
    const { unit, origin: [x0, y0] } = this;
    let best = null, least = reach ** 2;
    for (let at = 0; at < this.x.length; at++) {
      const distance = (x0 + this.x[at] * unit - left) ** 2 + (y0 + this.y[at] * unit - top) ** 2;
      if (distance < least && this.colours[at]) [best, least] = [at, distance];
    }
    return best;
  }

  redraw() { this.frame ||= requestAnimationFrame(() => { this.frame = 0; this.draw(); }); }

  draw() {
    const { canvas, unit, size: [width, height], origin: [x0, y0] } = this;
    if (!width) return;
    const [columns, rows] = [width, height].map((side) => Math.round(side * devicePixelRatio));
    if (canvas.width !== columns || canvas.height !== rows) [canvas.width, canvas.height] = [columns, rows];
    const pen = canvas.getContext("2d"), dot = Math.min(9, Math.max(2.2, (0.4 * unit) / Math.sqrt(this.x.length))), inView = new Map();
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.clearRect(0, 0, width, height);
    const place = (at) => [x0 + this.x[at] * unit, y0 + this.y[at] * unit];
    for (let at = 0; at < this.x.length; at++) {
      const left = x0 + this.x[at] * unit, top = y0 + this.y[at] * unit;
      if (left < -40 || top < -40 || left > width + 40 || top > height + 40) continue;
      (inView.get(this.colours[at]) ?? inView.set(this.colours[at], []).get(this.colours[at])).push(at);
    }
    // One change of colour for each group, the large ones underneath: that is what keeps 20,000 dots quick.
    for (const [colour, points] of [...inView].sort((a, b) => !!a[0] - !!b[0] || b[1].length - a[1].length)) {
      pen.fillStyle = colour ?? "#e6e1d8";
      for (const at of points) pen.fillRect(x0 + this.x[at] * unit - dot / 2, y0 + this.y[at] * unit - dot / 2, dot, dot);
    }
    inView.delete(null);
    const shown = [...inView.values()].flat(), isClose = shown.length <= MOST_PICTURES;
    const side = Math.min(110, 0.62 * Math.sqrt((width * height) / Math.max(1, shown.length)));
    this.reach = isClose ? Math.max(REACH, side / 2) : REACH;
    clearTimeout(this.rest);
    if (isClose) {
      for (const at of shown) this.drawPicture(pen, at, place(at), side);
      this.rest = setTimeout(() => this.fetchPictures(shown), 120); // not for every place that a drag passes over
    }
    if (this.marked !== null) {
      [pen.strokeStyle, pen.lineWidth] = ["#111", 2];
      pen.beginPath();
      pen.arc(...place(this.marked), isClose ? side * 0.75 : dot + 4, 0, 2 * Math.PI);
      pen.stroke();
    }
  }

  drawPicture(pen, at, [left, top], side) {
    const picture = this.pictures.get(at);
    if (!picture?.naturalWidth) return;
    const fit = side / Math.max(picture.naturalWidth, picture.naturalHeight);
    const [width, height] = [picture.naturalWidth * fit, picture.naturalHeight * fit];
    pen.fillStyle = this.colours[at];
    pen.fillRect(left - width / 2 - 2, top - height / 2 - 2, width + 4, height + 4);
    pen.drawImage(picture, left - width / 2, top - height / 2, width, height);
  }

  fetchPictures(points) {
    for (const at of points.filter((each) => !this.pictures.has(each))) {
      this.pictures.set(at, Object.assign(new Image(), { src: this.imageOf(at), onload: () => this.redraw() }));
      if (this.pictures.size > MOST_KEPT) this.pictures.delete(this.pictures.keys().next().value);
    }
  }
}
