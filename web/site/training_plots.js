// The pictures of the training and fine-tuning pages.

const CLASS_COLORS = [
  [18, 146, 156],
  [232, 131, 58],
];
const UNSURE_COLOR = [250, 250, 246];
const SMALLEST_LOSS = 1e-8;

/** Clears a canvas and matches it to the screen. Drawing is then in CSS pixels. */
function prepare(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  [canvas.width, canvas.height] = [width, height].map((side) => Math.round(side * devicePixelRatio));
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  return { context, width, height };
}

/** `probabilities` is a square image of the chance of class 1, and `points` lie between -1 and 1. */
export function drawBoundary(canvas, probabilities, points, labels) {
  const { context, width: size } = prepare(canvas);
  const side = Math.sqrt(probabilities.length);
  const image = new ImageData(side, side);
  probabilities.forEach((chance, pixel) => {
    const color = CLASS_COLORS[chance > 0.5 ? 1 : 0];
    const strength = Math.abs(chance - 0.5);
    image.data.set([...UNSURE_COLOR.map((base, k) => base + strength * (color[k] - base)), 255], 4 * pixel);
  });
  const map = new OffscreenCanvas(side, side);
  map.getContext("2d").putImageData(image, 0, 0);
  context.drawImage(map, 0, 0, size, size);

  const radius = Math.max(3, size / 125);
  context.strokeStyle = "white";
  points.forEach(([x, y], index) => {
    const [left, top] = [((1 + x) * size) / 2, ((1 - y) * size) / 2];
    context.beginPath();
    // The classes differ in shape too, for those who cannot tell the colours apart.
    if (labels[index]) context.rect(left - radius, top - radius, 2 * radius, 2 * radius);
    else context.arc(left, top, 1.1 * radius, 0, 2 * Math.PI);
    context.fillStyle = `rgb(${CLASS_COLORS[labels[index]]})`;
    context.fill();
    context.stroke();
  });
}

export function drawLoss(canvas, losses, lastStep = 200 * Math.ceil(losses.length / 200)) {
  const { context, width, height } = prepare(canvas);
  const [left, right, top, bottom] = [44, width - 8, 10, height - 26];
  const powers = losses.map((loss) => Math.log10(Math.max(loss, SMALLEST_LOSS)));
  const finite = powers.filter(Number.isFinite);
  const lowest = Math.floor(finite.reduce((a, b) => Math.min(a, b), -1));
  const highest = Math.ceil(finite.reduce((a, b) => Math.max(a, b), 0));
  const across = (step) => left + ((right - left) * step) / lastStep;
  const up = (power) => bottom - ((bottom - top) * (power - lowest)) / (highest - lowest);

  const style = getComputedStyle(canvas);
  Object.assign(context, { font: `12px ${style.fontFamily}`, fillStyle: style.color, textAlign: "right" });
  for (let power = lowest; power <= highest; power++) {
    context.fillText(power < -3 ? `1e${power}` : (10 ** power).toFixed(Math.max(-power, 0)), left - 8, up(power) + 4);
    context.globalAlpha = 0.25;
    context.fillRect(left, up(power), right - left, 1);
    context.globalAlpha = 1;
  }
  context.fillText(`step ${lastStep}`, right, height - 6);
  context.textAlign = "center";
  for (const step of [0, Math.floor(lastStep / 2)]) context.fillText(step, across(step), height - 6);

  Object.assign(context, { strokeStyle: `rgb(${CLASS_COLORS[0]})`, lineWidth: 2, lineJoin: "round" });
  powers.forEach((power, step) => context.lineTo(across(step + 1), up(power)));
  context.stroke();
}
