// Runs several independent kernels in one dispatch, each on its own range of workgroups.
// Assumes:  they have one workgroup size and at most 4 KiB of workgroup memory each, find their work by
//           `flat_group`, and ignore groups past their last.
// Prelude:  const ACROSS, DOWN; fn run_part, which calls the `main` of the kernel that a group belongs to.

@compute @workgroup_size(ACROSS, DOWN)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_id) place: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    run_part(flat_group(group, grid), place, thread);
}
