// The two products of tiled attention, through workgroup memory. A workgroup of DOWN x ACROSS threads owns
// 4 * DOWN queries, and takes 4 * ACROSS keys at a time. Each thread has a 4 x 4 block of their scores, and
// RESULT_ITERATIONS blocks of the result, so a head is split over ACROSS lanes and no thread holds a whole
// one.
// Assumes:  every thread of the workgroup makes each call.
// Prelude:  const THREADS, DOWN, ACROSS, RESULT_ITERATIONS, MASKED; 4 * DEPTH_VEC4S features, or the values
//           of 4 * STEP_VEC4S keys, are staged at a time; OWN_ITERATIONS, OTHER_ITERATIONS, STEP_ITERATIONS:
//           the vec4s of queries, keys and values that each thread stages.
// Kernel:   fn own_vec4(head, of_values, query, vec_index), fn summed_vec4(head, key, vec_index).

// Block t is vec4 number `across + ACROSS * t` of four queries.
alias Results = array<mat4x4<f32>, RESULT_ITERATIONS>;

const RESULT_WIDTH = ACROSS * RESULT_ITERATIONS; // in vec4s
// `staged` holds queries then keys while scoring, and weights then values while summing.
const OTHERS_AT = 4u * DEPTH_VEC4S * (DOWN + 1u);
const VALUES_AT = 4u * ACROSS * (DOWN + 1u);
const SCORING_VEC4S = OTHERS_AT + 4u * DEPTH_VEC4S * (ACROSS + 1u);
const SUMMING_VEC4S = VALUES_AT + 4u * STEP_VEC4S * RESULT_WIDTH;

var<workgroup> staged: array<vec4<f32>, max(SCORING_VEC4S, SUMMING_VEC4S)>;
var<workgroup> partials: array<vec4<f32>, THREADS>;
var<workgroup> any_visible: atomic<u32>;
var<workgroup> uniform_any_visible: u32;

// The `&` changes nothing, but shows a compiler that no index needs a bounds check.
fn down_of(thread: u32) -> u32 { return (thread / ACROSS) & (DOWN - 1u); }

// Where a vec4 of a row lies, among 4 * width rows of `depth` vec4s. Neighbouring blocks of four rows are
// neighbours in memory, and a vec4 of padding spreads a row over the banks.
fn slot(row: u32, vec_index: u32, width: u32, depth: u32) -> u32 {
    return ((row % 4u) * depth + vec_index) * (width + 1u) + row / 4u;
}

fn staged_block(first: u32, step: u32) -> mat4x4<f32> {
    return mat4x4(staged[first], staged[first + step], staged[first + 2u * step], staged[first + 3u * step]);
}

// Dot products of the `own_vec4` rows with the keys, or if `of_values` with the values. Indexed by query.
fn tile_products(head: Head, of_values: bool, first_query: u32, first_key: u32, thread: u32) -> mat4x4<f32> {
    const ROW_STEP = THREADS / DEPTH_VEC4S;
    let row = thread / DEPTH_VEC4S;
    let vec_index = thread % DEPTH_VEC4S;
    var products: mat4x4<f32>;
    for (var first = 0u; 4u * first < select(KEY_SIZE, VALUE_SIZE, of_values); first += DEPTH_VEC4S) {
        workgroupBarrier();
        for (var iteration = 0u; iteration < OWN_ITERATIONS; iteration++) { // unroll unless ROLLED
            let own = own_vec4(head, of_values, first_query + row + ROW_STEP * iteration, first + vec_index);
            staged[slot(row, vec_index, DOWN, DEPTH_VEC4S) + ROW_STEP / 4u * iteration] = own;
        }
        for (var iteration = 0u; iteration < OTHER_ITERATIONS; iteration++) { // unroll unless ROLLED
            let other = other_vec4(head, of_values, first_key + row + ROW_STEP * iteration, first + vec_index);
            staged[OTHERS_AT + slot(row, vec_index, ACROSS, DEPTH_VEC4S) + ROW_STEP / 4u * iteration] = other;
        }
        workgroupBarrier();
        for (var depth = 0u; depth < DEPTH_VEC4S; depth++) { // unroll unless ROLLED
            let own = staged_block(depth * (DOWN + 1u) + down_of(thread), DEPTH_VEC4S * (DOWN + 1u));
            let other = staged_block(OTHERS_AT + depth * (ACROSS + 1u) + thread % ACROSS, DEPTH_VEC4S * (ACROSS + 1u));
            products = add_block_product(products, own, transpose(other));
        }
    }
    return products;
}

fn other_vec4(head: Head, of_values: bool, key: u32, vec_index: u32) -> vec4<f32> {
    if of_values {
        return value_vec4(head, key, vec_index);
    }
    return key_vec4(head, key, vec_index);
}

// Adds each key's `summed_vec4`s, times its weight for each query.
fn add_weighted(before: Results, head: Head, weights: mat4x4<f32>, first_key: u32, thread: u32) -> Results {
    let down = down_of(thread);
    let across = thread % ACROSS;
    workgroupBarrier();
    for (var i = 0u; i < 4u; i++) { // unroll
        staged[(i * ACROSS + across) * (DOWN + 1u) + down] = weights[i];
    }
    var results = before;
    for (var first = 0u; first < ACROSS; first += STEP_VEC4S) {
        for (var iteration = 0u; iteration < STEP_ITERATIONS; iteration++) { // unroll unless ROLLED
            let index = thread + THREADS * iteration;
            let key = first_key + 4u * first + index / RESULT_WIDTH;
            if THREADS * (iteration + 1u) <= SUMMING_VEC4S - VALUES_AT || index < SUMMING_VEC4S - VALUES_AT {
                // Zero past the last key, whose weight of zero would make NaN of an infinity.
                staged[VALUES_AT + index] = select(vec4(0.0), summed_vec4(head, key, index % RESULT_WIDTH), key < params.keys);
            }
        }
        workgroupBarrier();
        for (var step = 0u; step < STEP_VEC4S; step++) { // unroll unless ROLLED
            let own = staged_block((first + step) * (DOWN + 1u) + down, ACROSS * (DOWN + 1u));
            for (var t = 0u; t < RESULT_ITERATIONS; t++) { // unroll
                let values = staged_block(VALUES_AT + 4u * step * RESULT_WIDTH + ACROSS * t + across, RESULT_WIDTH);
                results[t] = add_block_product(results[t], own, values);
            }
        }
        workgroupBarrier();
    }
    return results;
}

// The masks of this thread's four queries for its four keys.
fn block_masks(head: Head, first_query: u32, first_key: u32, thread: u32) -> array<KeyMask, 4> {
    var masks: array<KeyMask, 4>;
    for (var i = 0u; i < 4u; i++) { // unroll
        masks[i] = key_mask(head, first_query + 4u * down_of(thread) + i, first_key + 4u * (thread % ACROSS));
    }
    return masks;
}

// Whether the mask hides a whole tile, as it does the unused part of a KV cache.
fn is_masked_out(masks: array<KeyMask, 4>, thread: u32) -> bool {
    if thread == 0u { atomicStore(&any_visible, 0u); }
    workgroupBarrier();
    if !all(masks[0].hidden & masks[1].hidden & masks[2].hidden & masks[3].hidden) {
        atomicStore(&any_visible, 1u);
    }
    workgroupBarrier();
    if thread == 0u { uniform_any_visible = atomicLoad(&any_visible); }
    return workgroupUniformLoad(&uniform_any_visible) == 0u;
}

// The sum or maximum of a value for each of four queries, over the lanes that share them.
fn across_lanes(own: vec4<f32>, is_maximum: bool, thread: u32) -> vec4<f32> {
    partials[thread] = own;
    workgroupBarrier();
    var joined = select(vec4(0.0), own, is_maximum);
    for (var lane = 0u; lane < ACROSS; lane++) { // unroll unless ROLLED
        let other = partials[ACROSS * down_of(thread) + lane];
        joined = select(joined + other, max(joined, other), is_maximum);
    }
    return joined;
}

// The state of an online softmax, for four queries. The totals are of this lane's keys only.
struct Softmax {
    highest: vec4<f32>,
    totals: vec4<f32>,
    rescale: vec4<f32>,   // the factor that the latest tile applies to all earlier weights
    weights: mat4x4<f32>, // those of that tile
}

fn empty_softmax() -> Softmax { return Softmax(vec4(LOWEST_F32), vec4(0.0), vec4(0.0), mat4x4<f32>()); }

fn with_tile(before: Softmax, products: mat4x4<f32>, masks: array<KeyMask, 4>, thread: u32) -> Softmax {
    var scores: mat4x4<f32>;
    var own = before.highest;
    for (var i = 0u; i < 4u; i++) { // unroll
        scores[i] = biased_scores(products[i], masks[i]);
        own[i] = max(own[i], vec4_max(scores[i]));
    }
    var after = before;
    after.highest = across_lanes(own, true, thread);
    after.rescale = decay(before.highest - after.highest);
    for (var i = 0u; i < 4u; i++) { // unroll
        after.weights[i] = weights_of(scores[i], vec4(after.highest[i]), masks[i].hidden);
        after.totals[i] = fma(before.totals[i], after.rescale[i], vec4_sum(after.weights[i]));
    }
    return after;
}

fn final_totals(softmax: Softmax, thread: u32) -> vec4<f32> {
    workgroupBarrier(); // the last maxima may still be being read
    return across_lanes(softmax.totals, false, thread);
}

// Kernels store the first vec4 in a loop, and rotate the rest. Unrolled stores would each inline the
// epilogue, and a variable index would move the results out of registers.
fn rotated(before: Results) -> Results {
    var results: Results;
    for (var t = 0u; t < RESULT_ITERATIONS; t++) { // unroll
        results[t] = mat4x4(before[t][1], before[t][2], before[t][3], before[(t + 1u) % RESULT_ITERATIONS][0]);
    }
    return results;
}
