// Attention for many queries. Each thread streams the keys past one query, holding a running maximum,
// sum and output, so the scores are never stored.
// Dispatch: one workgroup for each THREADS queries of each head.
// Prelude:  see attention_operands.wgsl; const THREADS, KEY_QUADS, VALUE_QUADS; params.groups;
//           const STAGED: whether keys and values pass through workgroup memory, STEP at a time.

var<workgroup> key_tile: array<vec4<f32>, select(1u, STEP * KEY_QUADS, STAGED)>;
var<workgroup> value_tile: array<vec4<f32>, select(1u, STEP * VALUE_QUADS, STAGED)>;

fn stage(head: Head, first: u32, thread: u32) {
    workgroupBarrier();
    for (var slot = thread; slot < STEP * KEY_QUADS; slot += THREADS) {
        key_tile[slot] = key_quad(head, min(first + slot / KEY_QUADS, params.keys - 1u), slot % KEY_QUADS);
    }
    for (var slot = thread; slot < STEP * VALUE_QUADS; slot += THREADS) {
        value_tile[slot] = value_quad(head, min(first + slot / VALUE_QUADS, params.keys - 1u), slot % VALUE_QUADS);
    }
    workgroupBarrier();
}

fn next_key(head: Head, key: u32, quad: u32) -> vec4<f32> {
    if STAGED {
        return key_tile[(key % STEP) * KEY_QUADS + quad];
    }
    return key_quad(head, key, quad);
}

fn next_value(head: Head, key: u32, quad: u32) -> vec4<f32> {
    if STAGED {
        return value_tile[(key % STEP) * VALUE_QUADS + quad];
    }
    return value_quad(head, key, quad);
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let index = flat_group(group, grid);
    if index >= params.groups {
        return;
    }
    let blocks = ceil_div(params.queries, THREADS);
    let head = find_head(index / blocks);
    let first_query = (index % blocks) * THREADS;
    let query = min(first_query + thread, params.queries - 1u);
    let visible_keys = select(params.keys, min(params.keys, first_query + THREADS), CAUSAL);

    var q: array<vec4<f32>, KEY_QUADS>;
    for (var d = 0u; d < KEY_QUADS; d++) { // unroll
        q[d] = query_quad(head, query, d);
    }
    var highest = LOWEST_F32;
    var total = 0.0;
    var output: array<vec4<f32>, VALUE_QUADS>;

    for (var key = 0u; key < visible_keys; key++) {
        if STAGED && key % STEP == 0u {
            stage(head, key, thread);
        }
        var products = vec4(0.0);
        for (var d = 0u; d < KEY_QUADS; d++) { // unroll
            products = fma(q[d], next_key(head, key, d), products);
        }
        let bias = score_bias(head, query, key);
        let hidden = is_hidden(bias);
        let score = select(quad_sum(products) + bias, LOWEST_F32, hidden);
        // The maximum rarely rises after the first few keys, so rescaling is rare too.
        if score > highest {
            let shrink = exp_f32(highest - score);
            highest = score;
            total *= shrink;
            for (var d = 0u; d < VALUE_QUADS; d++) { // unroll
                output[d] *= shrink;
            }
        }
        let weight = select(exp_f32(score - highest), 0.0, hidden);
        total += weight;
        for (var d = 0u; d < VALUE_QUADS; d++) { // unroll
            output[d] = fma(vec4(weight), next_value(head, key, d), output[d]);
        }
    }

    if first_query + thread < params.queries {
        let share = select(1.0 / total, 0.0, eq_f32(total, 0.0));
        let first = ((index / blocks) * params.queries + query) * VALUE_SIZE;
        // A loop over a copy, so that the epilogue is inlined once and `output` stays in registers.
        var finished: array<vec4<f32>, VALUE_QUADS>;
        for (var d = 0u; d < VALUE_QUADS; d++) { // unroll
            finished[d] = output[d] * share;
        }
        for (var d = 0u; d < VALUE_QUADS; d++) {
            store(first + 4u * d, VALUE_SIZE - 4u * d, finished[d]);
        }
    }
}
