// Runs several independent kernels in one dispatch, each on its own range of workgroups. Before that, every
// workgroup runs the whole of a prologue of tiny kernels. Their results go to workgroup memory, or else to a
// buffer, where all workgroups store the same bits, each before it reads them.
// Assumes:  they have one workgroup size, find their work by `flat_group`, and ignore groups past their last.
// Prelude:  const ACROSS, DOWN; fn run_prologue; fn run_part, which calls the `main` of a group's kernel.

@compute @workgroup_size(ACROSS, DOWN)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_id) place: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    run_prologue(place, thread);
    run_part(flat_group(group, grid), place, thread);
}
