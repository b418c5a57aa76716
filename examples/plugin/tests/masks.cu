constexpr unsigned kHalfWarp = (1u << 16) - 1;

__device__ float fold_half(float x) {
  return x + __shfl_xor_sync(kHalfWarp, x, 8);  // expect: warning "8 of the 24 lanes"
}

__global__ void reduce(float* values, unsigned active) {
  float x = values[threadIdx.x];
  x += __shfl_xor_sync(0xffffffff, x, 16);  // expect: clean
  x += __shfl_xor_sync(/* all */ 0xfffffff, x, 8);  // expect: warning "4 of the 32 lanes"
  x += __shfl_down_sync(active, x, 2);  // expect: undecided "not a constant"
  // x += __shfl_down_sync(0xfffffff, x, 1);
  int lane = threadIdx.x % 32;
  if (lane < 16) x += __shfl_xor_sync(kHalfWarp, x, 4);  // expect: clean
  if (lane < 24) x = fold_half(x);
  values[threadIdx.x] = x;
}

void launch(float* values) { reduce<<<1, 64>>>(values, 0xffffffff); }

__device__ unsigned never_called(bool vote) {
  return __ballot_sync(0xffff, vote);  // expect: undecided "threads"
}
