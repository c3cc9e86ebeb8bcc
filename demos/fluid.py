"""Ink stirred into a closed tank of water, in two dimensions.

The state is the ink and the water's spin (vorticity). Matrix products recover the velocity from the
spin, and one WGSL kernel moves both along it. The tank is 2 wide and 1 high, with y pointing down.

    python demos/fluid.py --steps 300 --output fluid.png
"""

from __future__ import annotations

import argparse
import colorsys
import math
from collections.abc import Sequence
from pathlib import Path

from pictures import Image

import wgpu_tensor as torch
from wgpu_tensor import Tensor, webgpu

TIME_STEP = 1 / 60
BRUSH_RADIUS = 0.055
# Finer waves than these hardly move the water, so the cost of the products need not grow with them.
WAVES_PER_UNIT = 48

# Each cell takes the value that lay upstream of it, between four cells of the same plane.
drift = webgpu.kernel(
    """
    fn element(i: u32) -> f32 {
        let width = u32(params.width);
        let cell = i % (width * u32(params.height));
        let here = vec2f(f32(cell % width), f32(cell / width));
        let last = vec2f(f32(params.width - 1), f32(params.height - 1));
        let upstream = clamp(here - params.reach * vec2f(u[cell], v[cell]), vec2f(0), last);

        let corner = min(floor(upstream), last - 1);
        let part = upstream - corner;
        let at = i - cell + u32(corner.y) * width + u32(corner.x);
        let above = mix(field[at], field[at + 1], part.x);
        let below = mix(field[at + width], field[at + width + 1], part.x);
        return mix(above, below, part.y);
    }
    """,
    inputs=("field", "u", "v", "reach", "width", "height"),
    name="drift",
)


def sine_waves(places: Tensor, length: int) -> tuple[Tensor, Tensor, Tensor]:
    """Waves that vanish at both walls: their wavenumbers, and their values and slopes at `places`."""
    count = min(length * WAVES_PER_UNIT, len(places) // 2)
    numbers = torch.arange(1, count + 1) * (math.pi / length)
    phases = places[:, None] * numbers
    scale = math.sqrt(2 / len(places))  # makes the waves orthonormal
    return numbers, scale * phases.sin(), scale * numbers * phases.cos()


class Fluid:
    def __init__(self, height: int = 192) -> None:
        self.height, self.width = height, 2 * height
        self.time = 0.0
        self.x = (torch.arange(self.width) + 0.5) / height
        self.y = (torch.arange(height) + 0.5) / height
        kx, self.waves_x, self.slopes_x = sine_waves(self.x, 2)
        ky, self.waves_y, self.slopes_y = sine_waves(self.y, 1)
        self.wavenumbers_squared = ky[:, None] ** 2 + kx**2
        self.spin = torch.zeros(height, self.width)
        self.ink = torch.zeros(3, height, self.width)
        self.compiled_update = torch.compile(self.update)

    def velocity(self) -> tuple[Tensor, Tensor]:
        """Solves laplacian(stream) = -spin wave by wave. The curl of `stream` has no divergence."""
        stream = self.waves_y.T @ self.spin @ self.waves_x / self.wavenumbers_squared
        return self.slopes_y @ stream @ self.waves_x.T, -(self.waves_y @ stream @ self.slopes_x.T)

    def carried(self, field: Tensor, u: Tensor, v: Tensor) -> Tensor:
        def move(values: Tensor, seconds: float) -> Tensor:
            return drift(values, u, v, seconds * self.height, self.width, self.height)

        # Interpolation blurs. A trip there and back measures by how much, so that it can be undone first.
        returned = move(move(field, TIME_STEP), -TIME_STEP)
        return move(field + (field - returned) / 2, TIME_STEP)

    def update(self, brush: Tensor) -> Tensor:
        """`brush` is one tensor, because each new Python number would be another trace."""
        x, y, push_x, push_y = brush[:4]
        dx, dy = self.x - x, self.y[:, None] - y
        touch = torch.exp(-(dx * dx + dy * dy) / BRUSH_RADIUS**2)
        twist = (push_x * dy - push_y * dx) * touch * (2 / BRUSH_RADIUS**2)  # the curl of the push

        u, v = self.velocity()
        self.spin.copy_(self.carried(self.spin, u, v) * 0.993 + twist)
        self.ink.copy_(self.carried(self.ink, u, v).clamp(min=0) * 0.996 + brush[4:, None, None] * touch)

        light = 1 - 0.97 * torch.exp(-self.ink)
        opaque = torch.ones(1, self.height, self.width)
        return (255 * torch.cat([light, opaque])).to(torch.uint8).permute(1, 2, 0).contiguous()

    def step(self, stroke: Sequence[float] | None = None) -> Tensor:
        """Gives the next picture, as RGBA. A stroke is (x, y, dx, dy): the brush's place and last move."""
        self.time += TIME_STEP
        x, y, dx, dy = stroke or wandering_stroke(self.time)
        distance = math.hypot(dx, dy)
        push = 0.45 / max(distance, 0.02)  # a jerk of the hand pushes no harder than a brisk move
        color = colorsys.hsv_to_rgb((0.5 + self.time / 7) % 1, 0.9, min(60 * distance, 1))
        return self.compiled_update(torch.tensor([x, y, push * dx, push * dy, *color]))


def wandering_stroke(time: float) -> tuple[float, float, float, float]:
    def place(at: float) -> tuple[float, float]:
        return 1 + 0.7 * math.sin(1.1 * at), 0.5 + 0.28 * math.sin(2.7 * at)

    (x, y), (last_x, last_y) = place(time), place(time - TIME_STEP)
    return x, y, x - last_x, y - last_y


def main() -> None:
    parser = argparse.ArgumentParser(description="Stirs ink into water and saves the last picture.")
    parser.add_argument("--steps", type=int, default=300, help="60 to a second (default: %(default)s)")
    parser.add_argument(
        "--height", type=int, default=192, help="cells from top to bottom (default: %(default)s)"
    )
    parser.add_argument("--output", type=Path, default=Path("fluid.png"), help="default: %(default)s")
    args = parser.parse_args()
    if args.steps < 1 or args.height < 8:
        parser.error("--steps must be at least 1, and --height at least 8")
    if not args.output.parent.is_dir():
        parser.error(f"there is no folder {args.output.parent}")
    if not webgpu.is_available():
        parser.error("the fluid's kernel needs a WebGPU adapter; `wgpu-tensor devices` lists them")

    fluid = Fluid(args.height)
    for _ in range(args.steps):
        picture = fluid.step()
    Image(picture).save(args.output)
    print(f"Saved step {args.steps} as {args.output}")


if __name__ == "__main__":
    main()
