// Attention for a few queries, where reading the keys and values is the whole cost. So QUERIES that share
// them, as in grouped-query attention, read them once, and masked ones are not read at all. A lane group
// (LANES threads) takes four keys at a time, with the features split across its lanes. Each lane group keeps
// its own online softmax (running maximum, sum and output), and these are merged at the end.
// Dispatch: one workgroup for each task (attention_tasks.wgsl) of QUERIES rows.
// Assumes:  VALUE_VEC4S <= THREADS.
// Prelude:  see attention_operands.wgsl; const THREADS, LANES, QUERIES; KEY_ITERATIONS, VALUE_ITERATIONS: the
//           vec4s of a head that each lane reads; OUTPUTS = QUERIES * VALUE_ITERATIONS; params.groups.

const LANE_GROUPS = THREADS / LANES;
const KEY_WIDTH = LANES * KEY_ITERATIONS;

var<workgroup> queries: array<vec4<f32>, QUERIES * KEY_WIDTH>;
var<workgroup> partials: array<vec4<f32>, THREADS * max(QUERIES, VALUE_ITERATIONS)>;
var<workgroup> summaries: array<vec2<f32>, LANE_GROUPS>;

// Rows past the end of a family (attention_tasks.wgsl) are clamped to its last.
fn head_of(task: Task, row: u32) -> Head {
    return find_head((task.family * params.family_rows + min(task.first + row, params.family_rows - 1u)) / params.queries);
}

fn query_of(task: Task, row: u32) -> u32 { return min(task.first + row, params.family_rows - 1u) % params.queries; }

// Leaves this lane's part of each score in `partials`.
fn share_products(head: Head, key: u32, thread: u32) {
    var products: array<vec4<f32>, QUERIES>;
    for (var iteration = 0u; iteration < KEY_ITERATIONS; iteration++) { // unroll
        let vec_index = thread % LANES + LANES * iteration;
        let keys = transpose(mat4x4(
            key_vec4(head, key, vec_index), key_vec4(head, key + 1u, vec_index),
            key_vec4(head, key + 2u, vec_index), key_vec4(head, key + 3u, vec_index),
        ));
        for (var row = 0u; row < QUERIES; row++) { // unroll
            products[row] = add_row_product(products[row], queries[row * KEY_WIDTH + vec_index], keys);
        }
    }
    for (var row = 0u; row < QUERIES; row++) { // unroll
        partials[row * THREADS + thread] = products[row];
    }
}

fn lane_group_products(row: u32, lane_group: u32) -> vec4<f32> {
    var products = vec4(0.0);
    for (var lane = 0u; lane < LANES; lane++) { // unroll
        products += partials[row * THREADS + lane_group * LANES + lane];
    }
    return products;
}

// Zeros for keys that no query sees, since an unused slot of a KV cache may hold anything.
fn value_block(head: Head, key: u32, vec_index: u32, all_hidden: vec4<bool>) -> mat4x4<f32> {
    var block: mat4x4<f32>;
    for (var i = 0u; i < 4u; i++) { // unroll
        block[i] = select(value_vec4(head, key + i, vec_index), vec4(0.0), all_hidden[i]);
    }
    return block;
}

// Merges what the lane groups left in `partials` and `summaries`.
fn store_joined(task: Task, row: u32, vec_index: u32) {
    var highest = LOWEST_F32;
    for (var lane_group = 0u; lane_group < LANE_GROUPS; lane_group++) {
        highest = max(highest, summaries[lane_group].x);
    }
    var total = 0.0;
    var output = vec4(0.0);
    for (var lane_group = 0u; lane_group < LANE_GROUPS; lane_group++) {
        let weight = decay(vec4(summaries[lane_group].x - highest)).x;
        total += weight * summaries[lane_group].y;
        output += weight * partials[(vec_index / LANES) * THREADS + lane_group * LANES + vec_index % LANES];
    }
    store_output(task, task.first + row, vec_index, output, highest, total);
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    if flat_group(group, grid) >= params.groups {
        return;
    }
    let task = find_task(flat_group(group, grid), QUERIES);
    let lane_group = (thread / LANES) & (LANE_GROUPS - 1u);
    let end = min(task.end, causal_keys(0u, params.queries).y);

    var heads: array<Head, QUERIES>;
    var places: array<u32, QUERIES>;
    var summary: array<vec2<f32>, QUERIES>; // maximum, sum
    for (var row = 0u; row < QUERIES; row++) { // unroll
        heads[row] = head_of(task, row);
        places[row] = query_of(task, row);
        summary[row] = vec2(LOWEST_F32, 0.0);
        if thread < KEY_WIDTH {
            queries[row * KEY_WIDTH + thread] = query_vec4(heads[row], places[row], thread);
        }
    }
    var outputs: array<vec4<f32>, OUTPUTS>;

    for (var first = task.start; first < end; first += 4u * LANE_GROUPS) {
        let key = first + 4u * lane_group;
        var masks: array<KeyMask, QUERIES>;
        var all_hidden = vec4(true);
        for (var row = 0u; row < QUERIES; row++) { // unroll
            masks[row] = key_mask(heads[row], places[row], key);
            all_hidden &= masks[row].hidden;
        }
        workgroupBarrier();
        if !all(all_hidden) {
            share_products(heads[0], key, thread);
        }
        workgroupBarrier();
        if !all(all_hidden) {
            var weights: array<vec4<f32>, QUERIES>;
            var rescales: array<f32, QUERIES>;
            for (var row = 0u; row < QUERIES; row++) { // unroll
                let scores = biased_scores(lane_group_products(row, lane_group), masks[row]);
                let highest = max(summary[row].x, vec4_max(scores));
                rescales[row] = decay(vec4(summary[row].x - highest)).x;
                weights[row] = weights_of(scores, vec4(highest), masks[row].hidden);
                summary[row] = vec2(highest, fma(summary[row].y, rescales[row], vec4_sum(weights[row])));
            }
            for (var iteration = 0u; iteration < VALUE_ITERATIONS; iteration++) { // unroll
                let values = value_block(heads[0], key, thread % LANES + LANES * iteration, all_hidden);
                for (var row = 0u; row < QUERIES; row++) { // unroll
                    let at = row * VALUE_ITERATIONS + iteration;
                    outputs[at] = add_row_product(outputs[at] * rescales[row], weights[row], values);
                }
            }
        }
    }

    // Each iteration stores row 0 and rotates the rest, so that the epilogue is inlined once.
    for (var row = 0u; row < QUERIES; row++) {
        workgroupBarrier();
        for (var iteration = 0u; iteration < VALUE_ITERATIONS; iteration++) { // unroll
            partials[iteration * THREADS + thread] = outputs[iteration];
        }
        if thread % LANES == 0u { summaries[lane_group] = summary[0]; }
        workgroupBarrier();
        if thread < VALUE_VEC4S { store_joined(task, row, thread); }
        for (var i = 0u; i < OUTPUTS; i++) { // unroll
            outputs[i] = outputs[(i + VALUE_ITERATIONS) % OUTPUTS];
        }
        for (var i = 0u; i < QUERIES; i++) { // unroll
            summary[i] = summary[(i + 1u) % QUERIES];
        }
    }
}
