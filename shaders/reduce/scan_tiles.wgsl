// Running sums along the rows of [rows, length], with neighbouring threads on neighbouring vec4s.
// Dispatch: a lane group of params.lanes threads (a power of two) for each piece of each row. It goes
//           through the piece a tile at a time, one vec4 to a thread. What precedes a piece comes from
//           `carries`, the running sums of the pieces' totals.
// Assumes:  THREADS is a power of two; params.piece is a whole number of tiles.
// Prelude:  alias Elem, Vec4; const THREADS; fn identity, combine, load, load_carry, store;
//           params.tasks, pieces, piece, length, lanes.

// Double-buffered, so that a round can write one half while the other is still being read.
var<workgroup> sums: array<Elem, 2u * THREADS>;

// Leaves the running sums of the lane group's values in `sums`, and returns where this thread's is.
fn lane_group_scan(value: Elem, thread: u32, lane: u32) -> u32 {
    var sum = value;
    var place = thread;
    workgroupBarrier(); // the last tile's sums may still be being read
    sums[place] = sum;
    for (var reach = 1u; reach < params.lanes; reach <<= 1u) {
        workgroupBarrier();
        if lane >= reach {
            sum = combine(sums[place - reach], sum);
        }
        place ^= THREADS;
        sums[place] = sum;
    }
    workgroupBarrier();
    return place;
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let lanes = params.lanes;
    let lane = thread & (lanes - 1u);
    let task = flat_group(group, grid) * (THREADS / lanes) + thread / lanes;
    let start = (task % params.pieces) * params.piece;
    let first = (task / params.pieces) * params.length + start;
    let count = select(0u, min(params.piece, params.length - start), task < params.tasks);

    var carry = identity();
    if start > 0u && count > 0u {
        carry = load_carry(task - 1u);
    }
    // Kept apart from the carry, which may be so large that it would round each tile's total.
    var earlier_tiles = identity();
    for (var tile = 0u; tile < params.piece; tile += 4u * lanes) {
        let i = tile + 4u * lane;
        // A vec4 that the row ends in has too large a total, but nothing that follows it is stored.
        var values: Vec4;
        var total = identity();
        if i < count {
            let loaded = load(first + i, count - i);
            for (var k = 0u; k < 4u; k++) { // unroll
                total = combine(total, loaded[k]);
                values[k] = total;
            }
        }
        let place = lane_group_scan(total, thread, lane);
        if i < count {
            var before = earlier_tiles;
            if lane > 0u {
                before = combine(before, sums[place - 1u]);
            }
            for (var k = 0u; k < 4u; k++) { // unroll
                values[k] = combine(carry, combine(before, values[k]));
            }
            store(first + i, count - i, values);
        }
        earlier_tiles = combine(earlier_tiles, sums[place | (lanes - 1u)]);
    }
}
