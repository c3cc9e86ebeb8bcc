// Householder QR: R, each reflector's vector v below it, and a last column of each reflector's tau.
// A reflector is I - tau * v * adjoint(v), where v starts with an unstored 1. As in LAPACK, it takes a
// column to the real multiple of the axis that lies farther from it, or is I if the column is on the axis.
// Dispatch and prelude: see panel.wgsl and reduce/lane_group.wgsl.

alias Elem = vec2<f32>;
const LARGEST = 0u;
const TOTAL = 1u;

fn fold(a: Elem, b: Elem, stage: u32) -> Elem {
    return select(a + b, Elem(maximum_f32(a.x, b.x), 0.0), stage == LARGEST);
}

// Replaces a column with its reflector, and returns tau.
fn make_reflector(corner: u32, thread: u32) -> Scalar {
    storageBarrier();
    let head = at(corner, corner);
    storageBarrier();
    var off_axis = abs_f32(parts_of(head).y);
    for (var first = corner + 1u; first < params.rows; first += params.lanes) {
        let row = owned_from(first);
        off_axis = maximum_f32(off_axis, magnitude(at(row, corner)));
    }
    off_axis = lane_group_fold(Elem(off_axis, 0.0), thread, own_lane, 1u, LARGEST).x;

    // Scaled, so that the squares neither overflow nor vanish.
    let scale = maximum_f32(off_axis, magnitude(head));
    var squares = 0.0;
    for (var first = corner; first < params.rows; first += params.lanes) {
        let row = owned_from(first);
        let parts = parts_of(at(row, corner));
        let scaled = vec2(div_f32(parts.x, scale), div_f32(parts.y, scale));
        squares += dot(scaled, scaled);
    }
    let size = scale * sqrt_f32(lane_group_fold(Elem(squares, 0.0), thread, own_lane, 1u, TOTAL).x);

    let reflects = !flushes_to_zero_f32(off_axis);
    let image = scalar_of(vec2(neg_f32(copysign_f32(size, parts_of(head).x)), 0.0));
    for (var first = corner; first < params.rows; first += params.lanes) {
        let row = owned_from(first);
        if reflects {
            put(row, corner, select(over(at(row, corner), head - image), image, row == corner));
        }
    }
    return select(Scalar(), over(image - head, image), reflects);
}

fn vector_at(row: u32, corner: u32) -> Scalar {
    return select(at(row, corner), scalar_of(vec2(1.0, 0.0)), row == corner);
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    load_panel(flat_group(group, grid), thread);
    for (var corner = 0u; corner < min(params.rows, params.columns); corner++) {
        let tau = make_reflector(corner, thread);
        if own_lane == 0u {
            put(corner, params.columns, tau);
        }
        for (var column = corner + 1u; column < params.columns; column++) {
            var share = Scalar();
            for (var first = corner; first < params.rows; first += params.lanes) {
                let row = owned_from(first);
                share += times(conjugate(vector_at(row, corner)), at(row, column));
            }
            let overlap = scalar_of(lane_group_fold(parts_of(share), thread, own_lane, 1u, TOTAL));
            let weight = times(conjugate(tau), overlap);
            for (var first = corner; first < params.rows; first += params.lanes) {
                let row = owned_from(first);
                put(row, column, at(row, column) - times(weight, vector_at(row, corner)));
            }
        }
    }
}
