"""How each family of barriers spells the steps of the protocol. `which` is "full" or "empty"; `at` is a `State`."""

ROLE_THAT_ARRIVES = {"full": "Producer", "empty": "Consumer"}


def block(head, *body):
    return [f"{head} {{", *(f"  {line}" for line in body), "}"]


def arrivals(d, which):
    """The count that a barrier is given."""
    role = ROLE_THAT_ARRIVES[which]
    high, low = d.mistake == f"{which}_count_high", d.mistake == f"{which}_count_low"
    if not d.has_phases:
        return "kThreads + 32" if high else "kThreads"
    if which == "full" and d.copies:
        return "kProducerThreads" if high else "1"
    scale = ["1", f"k{role}Warps", f"k{role}Threads", "kThreads"]
    right = 1 if d.elected else 2
    if d.multicast and d.family == "pipeline":  # it counts the blocks itself
        return "2 * " * high + scale[right]
    if d.multicast:
        return "2 * " * (not low) + scale[right + high]
    return scale[right + high - low]


def expected_bytes(d):
    too_few = "kBytes / 2" if d.copies == 2 or d.multicast else "kTile"
    return {"bytes_high": "2 * kBytes", "bytes_low": too_few}.get(d.mistake, "kBytes")


class Family:
    includes = ()
    one_lane = "lane == 0"

    def __init__(self, d):
        self.d = d

    def setup(self):
        inits = [self.init(which, arrivals(self.d, which)) for which in ROLE_THAT_ARRIVES]
        fences = self.fences() if self.d.copies or self.d.cluster else []
        return [
            *self.declare(),
            *block("if (threadIdx.x == 0)", *block("for (int s = 0; s < kStages; ++s)", *inits), *fences),
            self.meet(),
        ]

    def dynamic_bytes(self):
        return "0"

    def meet(self):
        return "__syncthreads();"

    def tail(self, at):
        return block("for (int s = 0; s < kStages; ++s)", self.wait("empty", at), *at.advance)


class NamedPtx(Family):
    def setup(self):
        return ["constexpr int kFull = 1, kEmpty = kFull + kStages;"]

    def wait(self, which, at):
        return self.call("sync", which, at)

    def arrive(self, which, at):
        return self.call("arrive", which, at)

    def call(self, verb, which, at):
        return f"named_{verb}(k{which.title()} + {at.stage}, {arrivals(self.d, which)});"


class NamedCutlass(NamedPtx):
    includes = ("cutlass/arch/barrier.h",)

    def setup(self):
        return ["constexpr int kFull = 0, kEmpty = kStages;"]

    def call(self, verb, which, at):
        return f"cutlass::arch::NamedBarrier::{verb}({arrivals(self.d, which)}, k{which.title()} + {at.stage});"


class CudaToken(Family):
    includes = ("cuda/barrier",)

    def declare(self):
        return ["__shared__ cuda::barrier<cuda::thread_scope_block> full[kStages], empty[kStages];"]

    def init(self, which, count):
        return f"init(&{which}[s], {count});"

    def wait(self, which, at):
        return f"{which}[{at.stage}].arrive_and_wait();"

    def arrive(self, which, at):
        return f"(void){which}[{at.stage}].arrive();"


class CudaParity(CudaToken):
    includes = ("cuda/barrier", "cuda/ptx")

    def fences(self):
        return ["cuda::ptx::fence_proxy_async();"]

    def wait(self, which, at):
        return f"{which}[{at.stage}].wait_parity({at.parity});"

    def expect(self, at):
        return [f"(void)cuda::device::barrier_arrive_tx(full[{at.stage}], 1, {expected_bytes(self.d)});"]

    def copy(self, to, source, size, at):
        return f"cuda::device::memcpy_async_tx({to}, {source}, cuda::aligned_size_t<16>({size}), full[{at.stage}]);"


class Ptx(Family):
    rank = "cooperative_groups::this_cluster().block_rank()"

    @property
    def includes(self):
        return ("cooperative_groups.h",) * self.d.cluster

    def declare(self):
        return ["__shared__ uint64_t full[kStages], empty[kStages];"]

    def init(self, which, count):
        return f"mbar_init(&{which}[s], {count});"

    def fences(self):
        kinds = ["mbarrier_init.release.cluster"] * self.d.cluster + ["proxy.async"] * (self.d.copies > 0)
        return [f'asm volatile("fence.{kind};" ::: "memory");' for kind in kinds]

    def meet(self):
        return "cooperative_groups::this_cluster().sync();" if self.d.cluster else "__syncthreads();"

    def wait(self, which, at):
        return f"mbar_wait(&{which}[{at.stage}], {at.parity});"

    def arrive(self, which, at):
        return f"mbar_arrive(&{which}[{at.stage}]);"

    def arrive_at(self, which, at, rank):
        return f"mbar_arrive_at(&{which}[{at.stage}], {rank});"

    def expect(self, at):
        return [f"mbar_arrive_expect({self.full_pointer(at)}, {expected_bytes(self.d)});"]

    def full_pointer(self, at):
        return f"&full[{at.stage}]"

    def copy(self, to, source, size, at):
        return f"bulk_load({to}, {source}, {size}, {self.full_pointer(at)});"


class Cutlass(Family):
    includes = ("cutlass/pipeline/sm90_pipeline.hpp", "cute/arch/copy_sm90_tma.hpp")
    one_lane = "cute::elect_one_sync()"
    rank = "cute::block_rank_in_cluster()"

    def declare(self):
        full = "ClusterTransactionBarrier" if self.d.copies else "ClusterBarrier"
        return [
            "__shared__ uint64_t barriers[2 * kStages];",
            f"auto* full = reinterpret_cast<cutlass::arch::{full}*>(barriers);",
            "auto* empty = reinterpret_cast<cutlass::arch::ClusterBarrier*>(barriers + kStages);",
        ]

    def init(self, which, count):
        return f"{which}[s].init({count});"

    def fences(self):
        return ["cutlass::arch::fence_barrier_init();", "cutlass::arch::fence_view_async_shared();"]

    def meet(self):
        return "cute::cluster_sync();" if self.d.cluster else "__syncthreads();"

    def wait(self, which, at):
        return f"{which}[{at.stage}].wait({at.parity});"

    def arrive(self, which, at):
        return f"{which}[{at.stage}].arrive();"

    def arrive_at(self, which, at, rank):
        return f"{which}[{at.stage}].arrive({rank});"

    def expect(self, at):
        return [f"full[{at.stage}].arrive_and_expect_tx({expected_bytes(self.d)});"]

    def full_pointer(self, at):
        return f"reinterpret_cast<uint64_t*>(&full[{at.stage}])"

    def copy(self, to, source, size, at):
        return f"cute::SM90_BULK_COPY_G2S::copy({source}, {self.full_pointer(at)}, {to}, {size});"


class Pipeline(Cutlass):
    one_lane = "lane == 0"  # the leader of a PipelineTmaAsync has to be

    def setup(self):
        d, typename = self.d, "typename " * self.d.templated
        shape = f", cute::Shape<cute::_{1 + d.cluster}, cute::_1, cute::_1>{{}}" if d.copies else ""
        return [
            f"using Pipeline = {self.template()}<kStages>;",
            "extern __shared__ __align__(16) char dynamic[];",
            f"auto& storage = *reinterpret_cast<{typename}Pipeline::SharedStorage*>(dynamic);",
            f"{typename}Pipeline::Params params;",
            "params.role = is_producer ? Pipeline::ThreadCategory::Producer : Pipeline::ThreadCategory::Consumer;",
            *(f"params.{key} = {value};" for key, value in self.params().items()),
            f"Pipeline pipeline(storage, params{shape});",
            self.meet(),
        ]

    def template(self):
        return "cutlass::PipelineTmaAsync" if self.d.copies else "cutlass::PipelineAsync"

    def dynamic_bytes(self):
        return f"sizeof({self.template()}<{self.d.stages}>::SharedStorage)"

    def params(self):
        d = self.d
        if not d.copies:
            return {"producer_arv_count": arrivals(d, "full"), "consumer_arv_count": arrivals(d, "empty")}
        leader = {} if d.mistake == "missing_leader" else {"is_leader": "is_producer && lane == 0"}
        counts = {"num_producers": arrivals(d, "full"), "num_consumers": arrivals(d, "empty")}
        return {"transaction_bytes": expected_bytes(d), **leader, **counts}

    def wait(self, which, at):
        return f"pipeline.{'consumer_wait' if which == 'full' else 'producer_acquire'}(state);"

    def arrive(self, which, at):
        return f"pipeline.{'producer_commit' if which == 'full' else 'consumer_release'}(state);"

    def expect(self, at):
        return []  # the leader's acquire does it

    def full_pointer(self, at):
        return "pipeline.producer_get_barrier(state)"

    def tail(self, at):
        return ["pipeline.producer_tail(state);"]


BY_NAME = {
    "named_ptx": NamedPtx,
    "named_cutlass": NamedCutlass,
    "cuda_token": CudaToken,
    "cuda_parity": CudaParity,
    "ptx": Ptx,
    "cutlass": Cutlass,
    "pipeline": Pipeline,
}
