// Attention for a few queries, where reading the keys and values is the whole cost. So QUERIES that share
// them, as a group of heads does, read them once, and hidden ones are not read at all. A team of LANES
// threads takes four keys at a time, with the features across its lanes. Each team holds its own running
// maximum, sum and output, and they are joined at the end.
// Dispatch: one workgroup for each task (attention_tasks.wgsl) of QUERIES rows.
// Assumes:  VALUE_QUADS <= THREADS.
// Prelude:  see attention_operands.wgsl; const THREADS, LANES, QUERIES; KEY_TURNS, VALUE_TURNS: a lane's
//           quads of a head; OUTPUTS = QUERIES * VALUE_TURNS; params.groups.

const TEAMS = THREADS / LANES;
const KEY_WIDTH = LANES * KEY_TURNS;

var<workgroup> queries: array<vec4<f32>, QUERIES * KEY_WIDTH>;
var<workgroup> shares: array<vec4<f32>, THREADS * max(QUERIES, VALUE_TURNS)>;
var<workgroup> summaries: array<vec2<f32>, TEAMS>;

// Rows past a family's last repeat it.
fn head_of(task: Task, row: u32) -> Head {
    return find_head((task.family * params.family_rows + min(task.first + row, params.family_rows - 1u)) / params.queries);
}

fn query_of(task: Task, row: u32) -> u32 { return min(task.first + row, params.family_rows - 1u) % params.queries; }

// Leaves this lane's part of each score in `shares`.
fn share_products(head: Head, key: u32, thread: u32) {
    var products: array<vec4<f32>, QUERIES>;
    for (var turn = 0u; turn < KEY_TURNS; turn++) { // unroll
        let quad = thread % LANES + LANES * turn;
        let keys = transpose(mat4x4(
            key_quad(head, key, quad), key_quad(head, key + 1u, quad), key_quad(head, key + 2u, quad), key_quad(head, key + 3u, quad),
        ));
        for (var row = 0u; row < QUERIES; row++) { // unroll
            products[row] = add_row_product(products[row], queries[row * KEY_WIDTH + quad], keys);
        }
    }
    for (var row = 0u; row < QUERIES; row++) { // unroll
        shares[row * THREADS + thread] = products[row];
    }
}

fn team_products(row: u32, team: u32) -> vec4<f32> {
    var products = vec4(0.0);
    for (var lane = 0u; lane < LANES; lane++) { // unroll
        products += shares[row * THREADS + team * LANES + lane];
    }
    return products;
}

// Zeros for unseen keys, since an unused slot of a cache may hold anything.
fn value_block(head: Head, key: u32, quad: u32, unseen: vec4<bool>) -> mat4x4<f32> {
    var block: mat4x4<f32>;
    for (var i = 0u; i < 4u; i++) { // unroll
        block[i] = select(value_quad(head, key + i, quad), vec4(0.0), unseen[i]);
    }
    return block;
}

// Joins what the teams left in `shares` and `summaries`.
fn store_joined(task: Task, row: u32, quad: u32) {
    var highest = LOWEST_F32;
    for (var team = 0u; team < TEAMS; team++) {
        highest = max(highest, summaries[team].x);
    }
    var total = 0.0;
    var output = vec4(0.0);
    for (var team = 0u; team < TEAMS; team++) {
        let weight = decay(vec4(summaries[team].x - highest)).x;
        total += weight * summaries[team].y;
        output += weight * shares[(quad / LANES) * THREADS + team * LANES + quad % LANES];
    }
    store_output(task, task.first + row, quad, output, highest, total);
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
    let team = (thread / LANES) & (TEAMS - 1u);
    let end = min(task.end, causal_keys(0u, params.queries).y);

    var heads: array<Head, QUERIES>;
    var places: array<u32, QUERIES>;
    var summary: array<vec2<f32>, QUERIES>; // maximum, sum
    for (var row = 0u; row < QUERIES; row++) { // unroll
        heads[row] = head_of(task, row);
        places[row] = query_of(task, row);
        summary[row] = vec2(LOWEST_F32, 0.0);
        if thread < KEY_WIDTH { queries[row * KEY_WIDTH + thread] = query_quad(heads[row], places[row], thread); }
    }
    var outputs: array<vec4<f32>, OUTPUTS>;

    for (var first = task.start; first < end; first += 4u * TEAMS) {
        let key = first + 4u * team;
        var sights: array<Sight, QUERIES>;
        var unseen = vec4(true);
        for (var row = 0u; row < QUERIES; row++) { // unroll
            sights[row] = sight(heads[row], places[row], key);
            unseen &= sights[row].hidden;
        }
        workgroupBarrier();
        if !all(unseen) {
            share_products(heads[0], key, thread);
        }
        workgroupBarrier();
        if !all(unseen) {
            var weights: array<vec4<f32>, QUERIES>;
            var shrinks: array<f32, QUERIES>;
            for (var row = 0u; row < QUERIES; row++) { // unroll
                let scores = biased_scores(team_products(row, team), sights[row]);
                let highest = max(summary[row].x, quad_max(scores));
                shrinks[row] = decay(vec4(summary[row].x - highest)).x;
                weights[row] = weights_of(scores, vec4(highest), sights[row].hidden);
                summary[row] = vec2(highest, fma(summary[row].y, shrinks[row], quad_sum(weights[row])));
            }
            for (var turn = 0u; turn < VALUE_TURNS; turn++) { // unroll
                let values = value_block(heads[0], key, thread % LANES + LANES * turn, unseen);
                for (var row = 0u; row < QUERIES; row++) { // unroll
                    let at = row * VALUE_TURNS + turn;
                    outputs[at] = add_row_product(outputs[at] * shrinks[row], weights[row], values);
                }
            }
        }
    }

    // The first row is stored and the rest move up, so that the epilogue is inlined once.
    for (var row = 0u; row < QUERIES; row++) {
        workgroupBarrier();
        for (var turn = 0u; turn < VALUE_TURNS; turn++) { // unroll
            shares[turn * THREADS + thread] = outputs[turn];
        }
        if thread % LANES == 0u { summaries[team] = summary[0]; }
        workgroupBarrier();
        if thread < VALUE_QUADS { store_joined(task, row, thread); }
        for (var i = 0u; i < OUTPUTS; i++) { // unroll
            outputs[i] = outputs[(i + VALUE_TURNS) % OUTPUTS];
        }
        for (var i = 0u; i < QUERIES; i++) { // unroll
            summary[i] = summary[(i + 1u) % QUERIES];
        }
    }
}
