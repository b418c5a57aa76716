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

// The methods of these, and those of the pipelines, are in the table of primitives.
struct ClusterBarrier {
  using ValueType = unsigned long;
  ValueType barrier_;
};
struct ClusterTransactionBarrier : ClusterBarrier {};

}  // namespace arch

enum class BarrierStatus { WaitAgain, WaitDone };

template <unsigned Ring>
struct PipelineState {
  static constexpr unsigned Stages = Ring;
  int index_;
  unsigned phase_, count_;

  PipelineState(int stage = 0, unsigned parity = 0, unsigned steps = 0) : index_(stage), phase_(parity), count_(steps) {}
  int index() const { return index_; }
  unsigned phase() const { return phase_; }
  unsigned count() const { return count_; }
  void operator++() { advance(1); }
  PipelineState& operator+=(unsigned steps) { return advance(steps); }
  PipelineState& advance(unsigned steps) {
    phase_ ^= (index_ + steps) / Ring % 2;
    index_ = (index_ + steps) % Ring;
    count_ += steps;
    return *this;
  }
};

template <class Pipeline>
PipelineState<Pipeline::Stages> make_producer_start_state() { return {0, 1, 0}; }

template <int Ring>
struct PipelineAsync {
  static constexpr unsigned Stages = Ring;
  using PipelineState = cutlass::PipelineState<Ring>;
  enum class ThreadCategory { NonParticipant, Producer, Consumer, ProducerConsumer };
  struct SharedStorage {
    arch::ClusterTransactionBarrier full_barrier_[Ring];
    arch::ClusterBarrier empty_barrier_[Ring];
  };
  struct Params {
    ThreadCategory role = ThreadCategory::NonParticipant;
    unsigned transaction_bytes = 0, is_leader = 0, num_consumers = 0, num_producers = 1;
    unsigned producer_arv_count = 1, consumer_arv_count = 1, dst_blockid = cute::block_rank_in_cluster();
  };
};
template <int Ring>
struct PipelineTmaAsync : PipelineAsync<Ring> {};
template <int Ring>
struct PipelineTransactionAsync : PipelineAsync<Ring> {};
template <int Ring, class Atom = cute::Int<1>>
struct PipelineUmmaAsync : PipelineAsync<Ring> {};
template <int Ring, class Cluster = cute::Int<1>, class Atom = cute::Int<1>>
struct PipelineTmaUmmaAsync : PipelineAsync<Ring> {};

template <int Depth, int Length>
struct OrderedSequenceBarrier {
  struct SharedStorage {};
  struct Params {
    unsigned group_id, group_size;
  };
};

namespace detail {
template <int Threads, int Hardware>
struct NamedBarrierSync {
  static void sync() { arch::NamedBarrier::wait_on(Threads, Hardware); }
};
}  // namespace detail

template <unsigned Threads, unsigned First = 0, unsigned Count = 16>
struct NamedBarrierManager {};

template <class Operator>
__global__ void __launch_bounds__(Operator::MaxThreadsPerBlock, Operator::MinBlocksPerMultiprocessor)
    device_kernel(typename Operator::Params const params) {
  extern __shared__ char bytes[];
  Operator()(params, bytes);
}

template <class Operator>
__global__ void Kernel(typename Operator::Params params) {
  extern __shared__ char bytes[];
  Operator()(params, *reinterpret_cast<typename Operator::SharedStorage*>(bytes));
}

}  // namespace cutlass
