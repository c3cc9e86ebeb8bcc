// Matrix product through tiles of A and B in workgroup memory, so that a GPU reads each element once
// for a whole workgroup, with neighbouring threads reading neighbouring words.
// Dispatch: see matmul_operands.wgsl. 16 x 16 threads make a (16 * ROWS) x 64 tile, 16 values of k at a time.
// Prelude:  const ROWS (4 or 8); A_TURNS = ROWS / 4; alias Staged, which is f16 only if both operands are.
//           Products and sums are f32 either way, so nothing overflows or rounds sooner.

const TILE_ROWS = 16u * ROWS;
const DEPTH = 16u;

// Both are indexed [k][row or column].
var<workgroup> a_tile: array<Staged, DEPTH * TILE_ROWS>;
var<workgroup> b_tile: array<Staged, DEPTH * 64u>;

// The (k, row or column) at which a thread's quad starts, in a tile that is `extent` wide.
fn quad_origin(slot: u32, extent: u32, along_k: bool) -> vec2<u32> {
    if along_k {
        return vec2(4u * (slot % 4u), slot / 4u);
    }
    return vec2(slot / (extent / 4u), 4u * (slot % (extent / 4u)));
}

fn stage(tile: Tile, k: u32, thread: u32) {
    for (var turn = 0u; turn < A_TURNS; turn++) { // unroll
        let at = quad_origin(thread + 256u * turn, TILE_ROWS, A_ALONG_K);
        let quad = a_quad(tile, tile.row + at.y, k + at.x);
        for (var i = 0u; i < 4u; i++) { // unroll
            a_tile[at.x * TILE_ROWS + at.y + i * select(1u, TILE_ROWS, A_ALONG_K)] = Staged(quad[i]);
        }
    }
    let at = quad_origin(thread, 64u, B_ALONG_K);
    let quad = b_quad(tile, k + at.x, tile.column + at.y);
    for (var i = 0u; i < 4u; i++) { // unroll
        b_tile[at.x * 64u + at.y + i * select(1u, 64u, B_ALONG_K)] = Staged(quad[i]);
    }
}

@compute @workgroup_size(256)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    if flat_group(group, grid) >= params.groups {
        return;
    }
    let tile = find_tile(flat_group(group, grid), TILE_ROWS, 64u);
    let row = ROWS * (thread / 16u);
    let column = 4u * (thread % 16u);

    var sums: array<vec4<f32>, ROWS>;
    for (var k = tile.k_start; k < tile.k_end; k += DEPTH) {
        stage(tile, k, thread);
        workgroupBarrier();
        for (var depth = 0u; depth < 16u; depth++) { // unroll
            let at = depth * 64u + column;
            let b = vec4<f32>(vec4(b_tile[at], b_tile[at + 1u], b_tile[at + 2u], b_tile[at + 3u]));
            for (var r = 0u; r < ROWS; r++) { // unroll
                sums[r] = fma(vec4(f32(a_tile[depth * TILE_ROWS + row + r])), b, sums[r]);
            }
        }
        workgroupBarrier();
    }
    for (var r = 0u; r < ROWS; r++) { // unroll
        store_quad(tile, tile.row + row + r, tile.column + column, sums[r]);
    }
}
