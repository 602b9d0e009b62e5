// Kernels that do nothing useful, with the names and argument sizes of the NR network's.

#define KERNEL __attribute__((global)) void
#define LANE __builtin_amdgcn_workitem_id_x()

struct VarParams {
    float *data;
    int sizes[40];
};

template <int C, bool First> KERNEL __attribute__((amdgpu_flat_work_group_size(1, 256))) k_swin_var(VarParams p) {
    __attribute__((shared)) float tile[122 * C];
    tile[LANE] = p.data[LANE];
    __builtin_amdgcn_s_barrier();
    p.data[LANE] = tile[p.sizes[First]];
}
template KERNEL k_swin_var<32, true>(VarParams);
template KERNEL k_swin_var<64, false>(VarParams);

KERNEL k_flag_set(unsigned *flag, unsigned value) { *flag = value; }

namespace other {
// It holds more values than it has registers, of both kinds.
KERNEL __attribute__((amdgpu_num_vgpr(24), amdgpu_num_sgpr(24))) spills(volatile int *data) {
    int vectors[28], scalars[28];
#pragma unroll
    for (int i = 0; i < 28; i++) {
        vectors[i] = data[LANE];
        scalars[i] = __builtin_amdgcn_readfirstlane(data[0]);
    }
#pragma unroll
    for (int i = 0; i < 28; i++) data[LANE] = vectors[i] + scalars[i];
}
} // namespace other

extern "C" KERNEL plain() {}
