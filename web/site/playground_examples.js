// The programs in the playground's menu.

export const EXAMPLES = {
  Gradients: `import wgpu_tensor as torch

x = torch.linspace(-6, 6, 200, requires_grad=True)
y = torch.sin(2 * x) * torch.exp(-x * x / 8)
y.sum().backward()

print("device:", x.device)
print("steepest slope:", x.grad.max().item())
plot(x, value=y, slope=x.grad)
`,

  "Mandelbrot set": `import torch

real = torch.linspace(-2.2, 0.8, 480)
imaginary = torch.linspace(-1.2, 1.2, 384)[:, None]
x = y = turns = torch.zeros(384, 480)

for _ in range(40):
    inside = x * x + y * y < 4
    x, y = (
        torch.where(inside, x * x - y * y + real, x),
        torch.where(inside, 2 * x * y + imaginary, y),
    )
    turns = turns + inside

show(torch.where(inside, 0, turns.sqrt()))
`,

  "Fit a curve": `import torch
from torch import nn

torch.manual_seed(0)
x = torch.linspace(-3, 3, 128)[:, None]
y = torch.sin(2 * x) + 0.3 * x
model = nn.Sequential(nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=0.05)

for step in range(201):
    optimizer.zero_grad()
    loss = nn.functional.mse_loss(model(x), y)
    loss.backward()
    optimizer.step()
    if step % 50 == 0:
        print(f"step {step:3}  loss {loss.item():.4f}")

plot(x, target=y, model=model(x))
`,

  "A WGSL kernel": `import wgpu_tensor as torch

ripples = torch.webgpu.kernel(
    """
    fn element(i: u32) -> f32 {
        let here = vec2f(f32(i % 400), f32(i / 400));
        var height = 0.0;
        for (var k = 0u; k < 3; k++) {
            let drop = vec2f(drops[2 * k], drops[2 * k + 1]);
            height += sin(distance(here, drop) * params.rate);
        }
        return height;
    }
    """,
    inputs=("drops", "rate"),
)

drops = torch.tensor([[110.0, 90.0], [290.0, 110.0], [200.0, 220.0]])
show(ripples(drops, 0.3, shape=(300, 400)))
`,
};
