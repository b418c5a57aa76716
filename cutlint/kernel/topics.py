"""The words by which a function can be seen to use a kind of primitive. PTX is matched as text."""

NAMED_BARRIERS = frozenset(
    b"NamedBarrier NamedBarrierSync NamedBarrierManager __barrier_sync __barrier_sync_count "
    b"bar.sync bar.arrive bar.red barrier.sync barrier.arrive barrier.red bar.cta barrier.cta".split()
)
BLOCK_BARRIERS = frozenset(
    b"__syncthreads __syncthreads_and __syncthreads_or __syncthreads_count this_thread_block bar.sync barrier.sync "
    b"bar.cta barrier.cta".split()
)
MBARRIERS = frozenset(
    b"ClusterBarrier ClusterTransactionBarrier initialize_barrier arrive_and_expect_tx expect_transaction "
    b"mbarrier.init set_barrier_transaction_bytes mbarrier_init barrier_arrive_tx expect_tx "
    b"pipeline_shared_state".split()
)
# Whatever else waits on an mbarrier or signals one.
SIGNALS = frozenset(
    b"mbarrier producer_acquire producer_commit producer_get_barrier producer_tail consumer_wait consumer_release "
    b"OrderedSequenceBarrier cuda::barrier thread_scope_block wait_barrier arrive_barrier umma_arrive "
    b"cpasync_barrier_arrive".split()
)
REGISTERS = frozenset(b"setmaxnreg warpgroup_reg_alloc warpgroup_reg_dealloc".split())
# `wgmma` and `tcgen05`, whose operands can be dozens of registers, and what CuTe and CUTLASS issue them with.
WIDE_INSTRUCTIONS = frozenset(b"wgmma tcgen05 warpgroup_arrive GMMA gemm( TMEM tmem".split())
HANDSHAKES = NAMED_BARRIERS | MBARRIERS | SIGNALS
SYNCHRONISATION = HANDSHAKES | BLOCK_BARRIERS | REGISTERS
BULK_STORES = frozenset(
    b"bulk_group cp_async_bulk TMA_STORE TMA_REDUCE BULK_COPY_S2G tma_store _shared_to_global".split()
)

SHARED_VARIABLES = frozenset([b"__shared__"])
SHARED_MEMORY = SHARED_VARIABLES | {b"make_smem_ptr"}
# What commits, or waits for, a thread's own asynchronous work.
DRAINS = frozenset(
    b"commit_group wait_group wait_all cp_async_wait cp_async_fence tma_store_wait tma_store_arrive warpgroup_wait "
    b"warpgroup_commit_batch __pipeline_commit tcgen05.wait tcgen05_wait fence_view_async_tmem "
    b"cp.async.mbarrier cpasync_barrier_arrive consumer_wait() wait_prior pipeline_producer_commit "
    b"__pipeline_arrive_on cg::wait( groups::wait(".split()
)
MAP_UPDATES = frozenset(
    b"tensormap.replace tensormap.cp_fenceproxy tensormap_replace tensormap_cp_fenceproxy "
    b"tma_descriptor_cp_fence_release tma_descriptor_replace_addr_in_global_mem".split()
)
WARPGROUP_MMA = frozenset(b"wgmma.mma_async warpgroup_commit_batch wgmma.commit_group".split())
TENSOR_CORES = WARPGROUP_MMA | frozenset(b"tcgen05.ld tcgen05.st make_tmem_copy SM100_TMEM_".split())
ASYNC_COPIES = frozenset(b"cp.async.ca cp.async.cg memcpy_async(".split())
BULK_LOADS = frozenset(b"complete_tx memcpy_async_tx D::copy( G2S::copy(".split())
ASYNC_WORK = DRAINS | BULK_STORES | BULK_LOADS | MAP_UPDATES | TENSOR_CORES | ASYNC_COPIES
PROXY_FENCES = frozenset(
    b"fence.proxy fence_proxy fence_view_async_shared tma_store_fence tma_descriptor_fence "
    b"fence_barrier_init fence.mbarrier_init fence_mbarrier_init".split()
)
GRID_WAITS = frozenset(b"griddepcontrol.wait cudaGridDependencySynchronize wait_on_dependent_grids".split())
CLUSTER_BARRIERS = frozenset(b"barrier.cluster cluster_sync cluster_wait cluster_barrier this_cluster".split())
PEERS = frozenset(b"map_shared_rank set_block_rank mapa. multicast::cluster shared::cluster ClusterBarrier".split())
TENSOR_MEMORY = frozenset(
    b"tcgen05.alloc tcgen05.dealloc tcgen05_alloc tcgen05_dealloc Allocator1Sm Allocator2Sm".split()
)
WARP_OPERATIONS = frozenset(
    b"__shfl __ballot_sync __any_sync __all_sync __match_a __reduce_ __syncwarp shfl.sync vote.sync "
    b"bar.warp.sync".split()
)
