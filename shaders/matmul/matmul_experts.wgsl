// B for the matmul kernels when an index chooses it, for each matrix of the batch, from a stack of experts.
// The stack may be a chunk of all the experts. Where the chosen one lies elsewhere, the sum is skipped, and
// the result is unspecified.
// Assumes:  the ids are in a read-only buffer, so that a loop which depends on one may hold barriers.
// Prelude:  see matmul_operands.wgsl; fn expert_id, call_site; params.first_expert, experts, all_experts,
//           expert_stride.

fn place_in_stack(matrix: u32) -> u32 {
    let id = expert_id(matrix);
    return select(0u, id, id < params.all_experts) - params.first_expert;
}

fn b_matrix(matrix: u32) -> u32 {
    check(expert_id(matrix) < params.all_experts, FAULT_BAD_INDEX, call_site());
    return min(place_in_stack(matrix), params.experts - 1u) * params.expert_stride;
}

fn summed_length(matrix: u32, k: u32) -> u32 { return select(0u, k, place_in_stack(matrix) < params.experts); }
