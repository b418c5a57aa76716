// One warp loads tiles and another adds them up. Run `cutlint examples/hang.cu`.
#include <cutlass/arch/barrier.h>
using cutlass::arch::ClusterBarrier;
struct Barriers { ClusterBarrier full, empty; };  // laid over memory: they have no constructor

__global__ void sum_tiles(float const* in, float* out, int tiles) {
  __shared__ float tile[32];
  __shared__ uint64_t words[2];
  auto& [full, empty] = *reinterpret_cast<Barriers*>(words);
  int lane = threadIdx.x % 32;
  if (threadIdx.x == 0) {
    full.init(32);
    empty.init(32);
  }
  __syncthreads();

  if (threadIdx.x < 32) {
    for (int t = 0; t < tiles; ++t) {
      empty.wait(t % 2);  // should be (t + 1) % 2: the first tile needs no release
      tile[lane] = in[t * 32 + lane];
      full.arrive();
    }
  } else {
    for (int t = 0; t < tiles; ++t) {
      full.wait(t % 2);
      out[lane] += tile[lane];
      empty.arrive();
    }
  }
}

void launch(float const* in, float* out, int tiles) { sum_tiles<<<1, 64>>>(in, out, tiles); }
