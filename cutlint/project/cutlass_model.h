// What cutlint assumes about CUTLASS when it finds no headers: the interface of 3.9 and later. Never compiled.
namespace cutlass {

constexpr int NumThreadsPerWarp = 32;
constexpr int NumThreadsPerWarpGroup = 128;
constexpr int NumWarpsPerWarpGroup = 4;

namespace arch {

enum class ReservedNamedBarriers {
  EpilogueBarrier = 1, TransposeBarrier, TransformBarrier, StreamkBarrier0, StreamkBarrier1, TmemAllocBarrier,
  Sm120MainloopBarrier, FirstUserBarrier
};

struct NamedBarrier {
  using Reserved = ReservedNamedBarriers;
  static constexpr unsigned ReservedNamedBarrierCount = unsigned(Reserved::FirstUserBarrier);
  static constexpr unsigned HardwareMaxNumNamedBarriers = 16;
  unsigned threads_, hardware_;

  NamedBarrier(unsigned n, Reserved id) : threads_(n), hardware_(unsigned(id)) {}
  NamedBarrier(unsigned n, unsigned id = 0) : threads_(n), hardware_(id + ReservedNamedBarrierCount) {}

  void sync() const { wait_on(threads_, hardware_); }
  void arrive_and_wait() const { wait_on(threads_, hardware_); }
  void arrive_and_wait_unaligned() const { wait_on(threads_, hardware_); }
  void arrive() const { signal(threads_, hardware_); }
  void arrive_unaligned() const { signal(threads_, hardware_); }

  static void sync(unsigned n, Reserved id) { wait_on(n, unsigned(id)); }
  static void sync(unsigned n, unsigned id) { wait_on(n, id + ReservedNamedBarrierCount); }
  static void arrive_and_wait(unsigned n, Reserved id) { wait_on(n, unsigned(id)); }
  static void arrive_and_wait(unsigned n, unsigned id) { wait_on(n, id + ReservedNamedBarrierCount); }
  static void arrive(unsigned n, Reserved id) { signal(n, unsigned(id)); }
  static void arrive(unsigned n, unsigned id) { signal(n, id + ReservedNamedBarrierCount); }

  static void wait_on(unsigned n, unsigned hardware) { asm("bar.sync %0, %1;" ::"r"(hardware), "r"(n) : "memory"); }
  static void signal(unsigned n, unsigned hardware) { asm("bar.arrive %0, %1;" ::"r"(hardware), "r"(n) : "memory"); }
};

}  // namespace arch

namespace detail {
template <int Threads, int Hardware>
struct NamedBarrierSync {
  static void sync() { arch::NamedBarrier::wait_on(Threads, Hardware); }
};
}  // namespace detail

template <unsigned Threads, unsigned First = 0, unsigned Count = 16>
struct NamedBarrierManager {};

template <class Operator>
__global__ void __launch_bounds__(Operator::MaxThreadsPerBlock) device_kernel(typename Operator::Params const params) {
  extern __shared__ char bytes[];
  Operator()(params, bytes);
}

template <class Operator>
__global__ void Kernel(typename Operator::Params params) {
  extern __shared__ char bytes[];
  Operator()(params, *reinterpret_cast<typename Operator::SharedStorage*>(bytes));
}

}  // namespace cutlass
