// Matrix product through tiles of A and B in workgroup memory, so that a GPU reads each element once
// for a whole workgroup, with coalesced reads.
// Each vec4 is staged as it was read, along k or across it. Threads take the vec4s back as 4 x 4 blocks,
// so every layout costs the same, and every access to workgroup memory is a whole vector.
// Dispatch: see matmul_operands.wgsl. DOWN x ACROSS threads each hold ROW_VEC4S x COLUMN_VEC4S blocks
//           of sums, and go DEPTH values of k at a time.
// Prelude:  const THREADS, DOWN, ACROSS, ROW_VEC4S, COLUMN_VEC4S, BLOCKS (their product), DEPTH_VEC4S;
//           A_ITERATIONS, B_ITERATIONS * B_SPAN: the vec4s that a thread stages, B_SPAN of them from one
//           column;
//           PADDING: 1 avoids bank conflicts in a line's writes, where there is room for it.

const DEPTH = 4u * DEPTH_VEC4S;
const A_WIDTH = DOWN * ROW_VEC4S; // in vec4s
const B_WIDTH = ACROSS * COLUMN_VEC4S;

var<workgroup> a_tile: array<vec4<f32>, DEPTH * (A_WIDTH + PADDING)>;
var<workgroup> b_tile: array<vec4<f32>, DEPTH * (B_WIDTH + PADDING)>;

// Where vec4 `i` of a block lies. The block is at `depth` along k and at `side` across it, both in vec4s.
fn slot(depth: u32, side: u32, i: u32, width: u32, along_k: bool) -> u32 {
    return select(4u * depth + i, i * DEPTH_VEC4S + depth, along_k) * (width + PADDING) + side;
}

struct Origin {
    k: u32,
    side: u32, // a row of A, or a column of B
    slot: u32,
}

// The origin of the vec4 that comes `index`th in memory.
fn origin(index: u32, width: u32, along_k: bool) -> Origin {
    if along_k {
        let depth = index % DEPTH_VEC4S;
        let side = index / DEPTH_VEC4S;
        return Origin(4u * depth, side, slot(depth, side / 4u, side % 4u, width, true));
    }
    let k = index / width;
    return Origin(k, 4u * (index % width), k * (width + PADDING) + index % width);
}

// Each staging iteration adds a constant to the thread's first origin, so no address is computed anew.
fn advanced(first: Origin, vec4s: u32, width: u32, along_k: bool) -> Origin {
    let step = origin(vec4s, width, along_k);
    return Origin(first.k + step.k, first.side + step.side, first.slot + step.slot);
}

fn stage(tile: Tile, k: u32, thread: u32) {
    for (var iteration = 0u; iteration < A_ITERATIONS; iteration++) { // unroll
        let at = advanced(origin(thread, A_WIDTH, A_ALONG_K), THREADS * iteration, A_WIDTH, A_ALONG_K);
        a_tile[at.slot] = a_vec4(tile, tile.row + at.side, k + at.k);
    }
    for (var iteration = 0u; iteration < B_ITERATIONS; iteration++) { // unroll
        let first = origin(B_SPAN * thread, B_WIDTH, B_ALONG_K);
        let at = advanced(first, B_SPAN * THREADS * iteration, B_WIDTH, B_ALONG_K);
        for (var skip = 0u; skip < B_SPAN; skip++) { // unroll
            b_tile[at.slot + skip * (B_WIDTH + PADDING)] = b_vec4(tile, k + at.k, tile.column + at.side, skip);
        }
    }
}

fn a_block(depth: u32, side: u32) -> mat4x4<f32> {
    var block: mat4x4<f32>;
    for (var i = 0u; i < 4u; i++) { // unroll
        block[i] = a_tile[slot(depth, side, i, A_WIDTH, A_ALONG_K)];
    }
    return transposed_if(!A_ALONG_K, block);
}

fn b_block(depth: u32, side: u32) -> mat4x4<f32> {
    var block: mat4x4<f32>;
    for (var i = 0u; i < 4u; i++) { // unroll
        block[i] = b_tile[slot(depth, side, i, B_WIDTH, B_ALONG_K)];
    }
    return transposed_if(B_ALONG_K, block);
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
    let tile = find_tile(flat_group(group, grid), 4u * A_WIDTH, 4u * B_WIDTH);
    // The `&` changes nothing, but shows a compiler that no index needs a bounds check.
    let down = (thread / ACROSS) & (DOWN - 1u);
    let across = thread % ACROSS;

    var sums: array<mat4x4<f32>, BLOCKS>;
    for (var k = tile.k_start; k < tile.k_end; k += DEPTH) {
        stage(tile, k, thread);
        workgroupBarrier();
        for (var depth = 0u; depth < DEPTH_VEC4S; depth++) { // unroll unless ROLLED
            var a: array<mat4x4<f32>, ROW_VEC4S>;
            for (var r = 0u; r < ROW_VEC4S; r++) { // unroll
                a[r] = a_block(depth, down + DOWN * r);
            }
            for (var c = 0u; c < COLUMN_VEC4S; c++) { // unroll
                let b = b_block(depth, across + ACROSS * c);
                for (var r = 0u; r < ROW_VEC4S; r++) { // unroll
                    sums[r * COLUMN_VEC4S + c] = add_block_product(sums[r * COLUMN_VEC4S + c], a[r], b);
                }
            }
        }
        workgroupBarrier();
    }

    // Each iteration stores the top row and rotates the rest. Unrolled stores would each inline the epilogue,
    // and a variable index would move the sums out of registers.
    for (var i = 0u; i < 4u * ROW_VEC4S; i++) {
        let row = tile.row + 4u * (down + DOWN * (i / 4u)) + i % 4u;
        for (var c = 0u; c < COLUMN_VEC4S; c++) { // unroll
            store_vec4(tile, row, tile.column + 4u * (across + ACROSS * c), sums[c][0]);
        }
        for (var b = 0u; b < BLOCKS; b++) { // unroll
            sums[b] = mat4x4(sums[b][1], sums[b][2], sums[b][3], sums[(b + COLUMN_VEC4S) % BLOCKS][0]);
        }
    }
}
