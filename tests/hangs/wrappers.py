"""The PTX wrappers that a project would write for itself. A kernel gets those that it calls."""

SHARED_ADDRESS = """\
__device__ inline uint32_t shared_address(void const* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}"""

SPIN_IN_ASM = r"""__device__ inline void mbar_wait(uint64_t* bar, uint32_t parity) {
  asm volatile(
      "{\n"
      ".reg .pred done;\n"
      "AGAIN:\n"
      "mbarrier.try_wait.parity<scope>.shared::cta.b64 done, [%0], %1;\n"
      "@!done bra AGAIN;\n"
      "}" ::"r"(shared_address(bar)), "r"(parity) : "memory");
}"""

SPIN_IN_CXX = r"""__device__ inline bool mbar_try_wait(uint64_t* bar, uint32_t parity) {
  uint32_t done;
  asm volatile(
      "{\n"
      ".reg .pred p;\n"
      "mbarrier.try_wait.parity<scope>.shared::cta.b64 p, [%1], %2;\n"
      "selp.u32 %0, 1, 0, p;\n"
      "}" : "=r"(done) : "r"(shared_address(bar)), "r"(parity) : "memory");
  return done;
}

__device__ inline void mbar_wait(uint64_t* bar, uint32_t parity) {
  while (!mbar_try_wait(bar, parity)) {
  }
}"""

PLAIN = {
    "named_sync": """\
__device__ inline void named_sync(int id, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}""",
    "named_arrive": """\
__device__ inline void named_arrive(int id, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory");
}""",
    "mbar_init": """\
__device__ inline void mbar_init(uint64_t* bar, uint32_t count) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(bar)), "r"(count) : "memory");
}""",
    "mbar_arrive": """\
__device__ inline void mbar_arrive(uint64_t* bar) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(bar)) : "memory");
}""",
    "mbar_arrive_at": """\
__device__ inline void mbar_arrive_at(uint64_t* bar, uint32_t rank) {
  uint32_t remote;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(remote) : "r"(shared_address(bar)), "r"(rank));
  asm volatile("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];" ::"r"(remote) : "memory");
}""",
    "mbar_arrive_expect": """\
__device__ inline void mbar_arrive_expect(uint64_t* bar, uint32_t bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(bar)), "r"(bytes)
               : "memory");
}""",
    "bulk_load": """\
__device__ inline void bulk_load(void* to, void const* from, uint32_t bytes, uint64_t* bar) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
               ::"r"(shared_address(to)), "l"(from), "r"(bytes), "r"(shared_address(bar)) : "memory");
}""",
    "bulk_multicast": """\
__device__ inline void bulk_multicast(void* to, void const* from, uint32_t bytes, uint64_t* bar, uint16_t blocks) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], %2, [%3], %4;"
      ::"r"(shared_address(to)), "l"(from), "r"(bytes), "r"(shared_address(bar)), "h"(blocks) : "memory");
}""",
}


def called_by(d, kernel):
    wait = (SPIN_IN_ASM if d.spin_in_asm else SPIN_IN_CXX).replace("<scope>", ".acquire.cluster" * d.cluster)
    used = [text for name, text in {**PLAIN, "mbar_wait": wait}.items() if f"{name}(" in kernel]
    return [SHARED_ADDRESS] * any("shared_address(" in text for text in used) + used
