// Moves twelve values, x + 0 to x + 11, towards 1 in 1,024 multiply-adds each, and gives their mean.
// Three independent vectors hide an fma's latency. No two lanes start equal, or a compiler would merge them.
// Dispatch: by `webgpu.kernel`, one element to a thread.
// Assumes:  params.decay is just under 1. wgpu_tensor/_benchmark/probes.py counts the same operations.
fn element(i: u32) -> f32 {
    let first = x[i] + vec4f(0, 1, 2, 3);
    var chains = Chains(first, first + 4, first + 8);
    for (var iteration = 0; iteration < 128; iteration++) {
        chains = four_links(four_links(chains));
    }
    return dot(chains.a + chains.b + chains.c, vec4f(1)) / 12;
}

struct Chains { a: vec4f, b: vec4f, c: vec4f }

fn four_links(chains: Chains) -> Chains { return link(link(link(link(chains)))); }

fn link(chains: Chains) -> Chains {
    let decay = vec4f(params.decay);
    let shift = 1 - decay;
    return Chains(fma(chains.a, decay, shift), fma(chains.b, decay, shift), fma(chains.c, decay, shift));
}
