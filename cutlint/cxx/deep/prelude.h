// Comes before every unit, in place of clang's own CUDA headers, which libclang's wheel lacks.
#pragma clang system_header

// One parse has to hold the launchers and the kernels, so every function may call every other.
#pragma clang force_cuda_host_device begin

#define __CUDACC__
#define __CUDA_INCLUDE_COMPILER_INTERNAL_HEADERS__

#if __has_include(<crt/host_defines.h>)
#include <crt/host_defines.h>
#undef __location__
#define __location__(a)
#include <cmath>
#include <cuda.h>  // libcu++ takes the version of clang's CUDA from it
#endif

#undef __global__
#define __global__ __attribute__((global))

// libclang shows an attribute's arguments only as text, and the size of an array is printed as a number.
template <class... Rest> constexpr int __cutlint_first(int first, Rest...) { return first; }
#undef __launch_bounds__
#define __launch_bounds__(...) __attribute__((launch_bounds(sizeof(char[::__cutlint_first(__VA_ARGS__)]))))

#include <cuda_runtime.h>

// clang turns `<<<...>>>` into a call of one of these. Which, depends on the toolkit that its driver sees.
extern "C" int cudaConfigureCall(dim3, dim3, size_t = 0, cudaStream_t = 0);
extern "C" unsigned __cudaPushCallConfiguration(dim3, dim3, size_t, cudaStream_t);

// A device function may not name a kernel. In a function that is sure to be emitted, clang drops such a launch at once.
// In any other it keeps the launch and complains later, so no function is left with a linkage that makes it sure.
#pragma clang attribute cutlint.push(__attribute__((internal_linkage)), apply_to = function)
