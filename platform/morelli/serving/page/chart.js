// The map's canvas: dots from afar, and the pictures themselves once few are in view.

const MOST_FOR_PICTURES = 1500; // works in view
const PICTURE = 64; // pixels
const MOST_KEPT = 1500;
const REACH = 14; // pixels from a dot that still point at it

function inkOf(colour) {
  const pen = new OffscreenCanvas(1, 1).getContext("2d");
  pen.fillStyle = colour;
  pen.fillRect(0, 0, 1, 1);
  return new Uint32Array(pen.getImageData(0, 0, 1, 1).data.buffer)[0];
}

export class Chart {
  constructor(canvas, { x, y }, handlers) {
    Object.assign(this, { canvas, x, y, centre: [0.5, 0.5], scale: 1, pictures: new Map(), pointers: new Map(), marked: null, pictured: [] }, handlers);
    new ResizeObserver(() => this.redraw()).observe(canvas);
    canvas.addEventListener("wheel", (event) => { event.preventDefault(); this.zoom(Math.exp(-event.deltaY / (event.deltaMode ? 12 : 400)), event.offsetX, event.offsetY); }, { passive: false });
    canvas.addEventListener("pointerdown", (event) => { canvas.setPointerCapture(event.pointerId); this.pointers.set(event.pointerId, [event.offsetX, event.offsetY]); this.travel = 0; });
    canvas.addEventListener("pointermove", (event) => this.move(event));
    canvas.addEventListener("pointerup", (event) => { if (this.pointers.delete(event.pointerId) && this.travel < 6) this.open(this.under(event.offsetX, event.offsetY)); });
    canvas.addEventListener("pointercancel", (event) => this.pointers.delete(event.pointerId));
    canvas.addEventListener("pointerleave", () => this.point(null));
    canvas.addEventListener("keydown", (event) => this.press(event));
  }

  get size() { return [this.canvas.clientWidth, this.canvas.clientHeight]; }
  get unit() { return 0.94 * Math.min(...this.size) * this.scale; }
  get origin() { return this.size.map((side, axis) => side / 2 - this.centre[axis] * this.unit); }

  colour(groups, only) {
    this.colours = new Array(this.x.length).fill(null);
    this.inks = new Uint32Array(this.x.length).fill(inkOf("#e6e1d8"));
    for (const group of only ? [only] : groups) {
      const ink = inkOf(group.colour);
      for (const at of group.points) [this.colours[at], this.inks[at]] = [group.colour, ink];
    }
    const isOnTop = (at) => (only ? !!this.colours[at] : this.colours[at] !== groups.at(-1).colour);
    this.order = [...this.x.keys()].sort((a, b) => isOnTop(a) - isOnTop(b));
    this.redraw();
  }

  // A picture goes before the dots that it hides.
  under(left, top) {
    return this.nearest(left, top, PICTURE * 0.6, this.pictured) ?? this.nearest(left, top, REACH);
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
    if (!before) return this.point(this.under(offsetX, offsetY));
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

  nearest(left, top, reach, among = this.order) {
    const { unit, origin: [x0, y0] } = this;
    let best = null, least = reach ** 2;
    for (const at of among) {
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
    const pen = canvas.getContext("2d"), dot = Math.min(9, Math.max(2, (0.4 * unit) / Math.sqrt(this.x.length)));
    const inView = this.drawDots(pen, Math.round(dot * devicePixelRatio));
    const place = (at) => [x0 + this.x[at] * unit, y0 + this.y[at] * unit];
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    this.pictured = inView.length <= MOST_FOR_PICTURES && (this.scale > 1 || this.x.length <= MOST_FOR_PICTURES / 4) ? this.apart(inView) : [];
    for (const at of this.pictured) this.drawPicture(pen, at, place(at), PICTURE);
    clearTimeout(this.rest);
    this.rest = setTimeout(() => this.fetchPictures(this.pictured), 120); // not for every place that a drag passes over
    if (this.marked !== null) {
      [pen.strokeStyle, pen.lineWidth] = ["#111", 2];
      pen.beginPath();
      pen.arc(...place(this.marked), this.pictured.includes(this.marked) ? PICTURE * 0.75 : dot + 4, 0, 2 * Math.PI);
      pen.stroke();
    }
  }

  // Straight into the pixels, which keeps 20,000 dots quick even without a graphics card. Returns those in view.
  drawDots(pen, side) {
    const { width, height } = this.canvas, unit = this.unit * devicePixelRatio, inView = [];
    const [x0, y0] = this.origin.map((value) => value * devicePixelRatio - side / 2);
    if (this.sheet?.width !== width || this.sheet.height !== height) this.sheet = pen.createImageData(width, height);
    const pixels = new Uint32Array(this.sheet.data.buffer).fill(0);
    for (const at of this.order) {
      const left = Math.round(x0 + this.x[at] * unit), top = Math.round(y0 + this.y[at] * unit);
      if (left < 0 || top < 0 || left + side > width || top + side > height) continue;
      for (let row = top; row < top + side; row++) pixels.fill(this.inks[at], row * width + left, row * width + left + side);
      if (this.colours[at]) inView.push(at);
    }
    pen.putImageData(this.sheet, 0, 0);
    return inView;
  }

  // As many as have room for their pictures. The same ones come first wherever the map is moved to.
  apart(points) {
    const room = (PICTURE + 8) / this.unit, chosen = [];
    for (const at of points.sort((a, b) => a - b)) {
      if (chosen.every((other) => Math.abs(this.x[at] - this.x[other]) > room || Math.abs(this.y[at] - this.y[other]) > room)) chosen.push(at);
    }
    return chosen;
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
