__device__ float reduce(float x, unsigned active) {
  x += __shfl_xor_sync(0xffffffff, x, 16);
  x += __shfl_xor_sync(0xfffffff, x, 8);  // expect: warning "lanes 28-31"
  x += __shfl_down_sync(/* all */ 0xFFFFFFFu, x, 4);  // expect: warning "__shfl_down_sync"
  x += __shfl_down_sync(active, x, 2);  // expect: undecided "not a hexadecimal literal"
  // x += __shfl_down_sync(0xfffffff, x, 1);
  return threadIdx.x < 28 ? __shfl_sync(0x0fffffff, x, 0) : x;
}
