// The two products of tiled attention, through workgroup memory. A workgroup of DOWN x ACROSS threads owns
// 4 * DOWN queries, and meets 4 * ACROSS keys at a time. Each thread has a 4 x 4 block of their scores, and
// RESULT_TURNS blocks of the result, so a head is split over ACROSS lanes and no thread holds a whole one.
// Assumes:  every thread of the workgroup makes each call.
// Prelude:  const THREADS, DOWN, ACROSS, RESULT_TURNS, MASKED; DEPTH_QUADS: the features staged at a time;
//           STEP_QUADS: the keys whose values are; OWN_TURNS, OTHER_TURNS, STEP_TURNS: a thread's share of each.
// Kernel:   fn own_quad(head, of_values, query, quad), fn summed_quad(head, key, quad).

alias Results = array<mat4x4<f32>, RESULT_TURNS>; // block t is quad `across + ACROSS * t` of four queries

const RESULT_WIDTH = ACROSS * RESULT_TURNS; // in quads
// First the queries' features and then the keys'; or first the weights and then the values.
const OTHERS_AT = 4u * DEPTH_QUADS * (DOWN + 1u);
const VALUES_AT = 4u * ACROSS * (DOWN + 1u);
const SCORING_QUADS = OTHERS_AT + 4u * DEPTH_QUADS * (ACROSS + 1u);
const SUMMING_QUADS = VALUES_AT + 4u * STEP_QUADS * RESULT_WIDTH;

var<workgroup> staged: array<vec4<f32>, max(SCORING_QUADS, SUMMING_QUADS)>;
var<workgroup> shares: array<vec4<f32>, THREADS>;
var<workgroup> sighting: atomic<u32>;
var<workgroup> verdict: u32;

// The mask changes nothing, but shows a compiler that no index needs a bounds check.
fn down_of(thread: u32) -> u32 { return (thread / ACROSS) & (DOWN - 1u); }

// Where a quad of a row lies, among 4 * width rows of `depth` quads. Neighbouring blocks of four rows are
// neighbours in memory, and a quad of padding spreads a row over the banks.
fn slot(row: u32, quad: u32, width: u32, depth: u32) -> u32 {
    return ((row % 4u) * depth + quad) * (width + 1u) + row / 4u;
}

fn staged_block(first: u32, step: u32) -> mat4x4<f32> {
    return mat4x4(staged[first], staged[first + step], staged[first + 2u * step], staged[first + 3u * step]);
}

// Each query times each key, or each of whatever else the kernel owns times each value. Indexed by query.
fn tile_products(head: Head, of_values: bool, first_query: u32, first_key: u32, thread: u32) -> mat4x4<f32> {
    const ROWS_A_TURN = THREADS / DEPTH_QUADS;
    let row = thread / DEPTH_QUADS;
    let quad = thread % DEPTH_QUADS;
    var products: mat4x4<f32>;
    for (var first = 0u; 4u * first < select(KEY_SIZE, VALUE_SIZE, of_values); first += DEPTH_QUADS) {
        workgroupBarrier();
        for (var turn = 0u; turn < OWN_TURNS; turn++) { // unroll
            let own = own_quad(head, of_values, first_query + row + ROWS_A_TURN * turn, first + quad);
            staged[slot(row, quad, DOWN, DEPTH_QUADS) + ROWS_A_TURN / 4u * turn] = own;
        }
        for (var turn = 0u; turn < OTHER_TURNS; turn++) { // unroll
            let other = other_quad(head, of_values, first_key + row + ROWS_A_TURN * turn, first + quad);
            staged[OTHERS_AT + slot(row, quad, ACROSS, DEPTH_QUADS) + ROWS_A_TURN / 4u * turn] = other;
        }
        workgroupBarrier();
        for (var depth = 0u; depth < DEPTH_QUADS; depth++) { // unroll
            let own = staged_block(depth * (DOWN + 1u) + down_of(thread), DEPTH_QUADS * (DOWN + 1u));
            let other = staged_block(OTHERS_AT + depth * (ACROSS + 1u) + thread % ACROSS, DEPTH_QUADS * (ACROSS + 1u));
            products = add_block_product(products, own, transpose(other));
        }
    }
    return products;
}

fn other_quad(head: Head, of_values: bool, key: u32, quad: u32) -> vec4<f32> {
    if of_values {
        return value_quad(head, key, quad);
    }
    return key_quad(head, key, quad);
}

// Adds each key's `summed_quad`s, times its weight for each query.
fn add_weighted(before: Results, head: Head, weights: mat4x4<f32>, first_key: u32, thread: u32) -> Results {
    let down = down_of(thread);
    let across = thread % ACROSS;
    workgroupBarrier();
    for (var i = 0u; i < 4u; i++) { // unroll
        staged[(i * ACROSS + across) * (DOWN + 1u) + down] = weights[i];
    }
    var results = before;
    for (var first = 0u; first < ACROSS; first += STEP_QUADS) {
        for (var turn = 0u; turn < STEP_TURNS; turn++) { // unroll
            let index = thread + THREADS * turn;
            let key = first_key + 4u * first + index / RESULT_WIDTH;
            if THREADS * (turn + 1u) <= SUMMING_QUADS - VALUES_AT || index < SUMMING_QUADS - VALUES_AT {
                // Zero past the last key, whose weight of zero would make NaN of an infinity.
                staged[VALUES_AT + index] = select(vec4(0.0), summed_quad(head, key, index % RESULT_WIDTH), key < params.keys);
            }
        }
        workgroupBarrier();
        for (var step = 0u; step < STEP_QUADS; step++) { // unroll
            let own = staged_block((first + step) * (DOWN + 1u) + down, ACROSS * (DOWN + 1u));
            for (var t = 0u; t < RESULT_TURNS; t++) { // unroll
                let values = staged_block(VALUES_AT + 4u * step * RESULT_WIDTH + ACROSS * t + across, RESULT_WIDTH);
                results[t] = add_block_product(results[t], own, values);
            }
        }
        workgroupBarrier();
    }
    return results;
}

// What this thread's four queries see of its four keys.
fn block_sights(head: Head, first_query: u32, first_key: u32, thread: u32) -> array<Sight, 4> {
    var sights: array<Sight, 4>;
    for (var i = 0u; i < 4u; i++) { // unroll
        sights[i] = sight(head, first_query + 4u * down_of(thread) + i, first_key + 4u * (thread % ACROSS));
    }
    return sights;
}

// Whether the mask hides a whole tile, as it does the unused part of a cache.
fn is_masked_out(sights: array<Sight, 4>, thread: u32) -> bool {
    if thread == 0u { atomicStore(&sighting, 0u); }
    workgroupBarrier();
    if !all(sights[0].hidden & sights[1].hidden & sights[2].hidden & sights[3].hidden) { atomicStore(&sighting, 1u); }
    workgroupBarrier();
    if thread == 0u { verdict = atomicLoad(&sighting); }
    return workgroupUniformLoad(&verdict) == 0u;
}

// A value for each of four queries, joined over the lanes that share them.
fn across_lanes(own: vec4<f32>, is_maximum: bool, thread: u32) -> vec4<f32> {
    shares[thread] = own;
    workgroupBarrier();
    var joined = select(vec4(0.0), own, is_maximum);
    for (var lane = 0u; lane < ACROSS; lane++) { // unroll
        let other = shares[ACROSS * down_of(thread) + lane];
        joined = select(joined + other, max(joined, other), is_maximum);
    }
    return joined;
}

// A softmax under way, for four queries. The totals are of this lane's keys only.
struct Softmax {
    highest: vec4<f32>,
    totals: vec4<f32>,
    shrink: vec4<f32>,    // what the latest tile does to all earlier weights
    weights: mat4x4<f32>, // of that tile
}

fn empty_softmax() -> Softmax { return Softmax(vec4(LOWEST_F32), vec4(0.0), vec4(0.0), mat4x4<f32>()); }

fn with_tile(before: Softmax, products: mat4x4<f32>, sights: array<Sight, 4>, thread: u32) -> Softmax {
    var scores: mat4x4<f32>;
    var own = before.highest;
    for (var i = 0u; i < 4u; i++) { // unroll
        scores[i] = biased_scores(products[i], sights[i]);
        own[i] = max(own[i], quad_max(scores[i]));
    }
    var after = before;
    after.highest = across_lanes(own, true, thread);
    after.shrink = decay(before.highest - after.highest);
    for (var i = 0u; i < 4u; i++) { // unroll
        after.weights[i] = weights_of(scores[i], vec4(after.highest[i]), sights[i].hidden);
        after.totals[i] = fma(before.totals[i], after.shrink[i], quad_sum(after.weights[i]));
    }
    return after;
}

fn final_totals(softmax: Softmax, thread: u32) -> vec4<f32> {
    workgroupBarrier(); // the last maxima may still be being read
    return across_lanes(softmax.totals, false, thread);
}

// Kernels store the first quad in a loop, and move the rest up. Unrolled stores would each inline the
// epilogue, and a variable index would move the results out of registers.
fn moved_up(before: Results) -> Results {
    var results: Results;
    for (var t = 0u; t < RESULT_TURNS; t++) { // unroll
        results[t] = mat4x4(before[t][1], before[t][2], before[t][3], before[(t + 1u) % RESULT_TURNS][0]);
    }
    return results;
}
