from __future__ import annotations

from collections.abc import Iterator

from cutlint.api import Clean, Finding, Fix, Outcome, Rule, Source

from . import streams


class StreamNotForwarded(Rule):
    """A function that has a stream, but enqueues work on the default one.

    A launch, a memset and CUTLASS's `initialize` and `run` all use the default stream if they are given none. The
    legacy default stream waits for ordinary streams, so tests pass. It does not wait for a stream made with
    `cudaStreamNonBlocking` (CUDA Driver API, "Stream synchronization behavior"). There a workspace may be cleared while
    an earlier kernel still writes to it.

    ```cpp
    Status operator()(Arguments const& args, void* workspace, cudaStream_t stream) {
      initialize(args, workspace);          // wrong
      initialize(args, workspace, stream);  // right
      return run(stream);
    }
    ```

    **Proves** (`warning`): a stream is in scope, as a parameter or as a local that was fetched from elsewhere, and the
    stream of one of these is left out or is a literal null: a launch, also through `cudaLaunchConfig_t` or
    `ClusterLaunchParams`; a memset or an asynchronous copy; an event's record; a stream-ordered allocation; or their
    twins in the driver API. So is one of cub's device-wide algorithms whose last argument is a number or points to one,
    and one of Thrust's under `thrust::device`. Leaving out the optional stream of a visible function that enqueues work
    on it counts too, unless its default is a variable or a call, which is undecided. Whether that races depends on the
    caller's stream. It is clean if every caller passes one from `cudaStreamCreate`, which is blocking, and undecided if
    only the callers that can be seen do. So is a `cudaMemset` of memory that the function has just got from
    `cudaMalloc`, and work after the default stream was made to wait for an event. Work between a wait for the stream
    and a blocking copy to the host is undecided too, unless the stream is used then. So are an event that is recorded
    there and waited for, and the initialiser of a static variable. `initialize` of a GEMM with a plain scheduler and
    epilogue enqueues nothing, and is clean.

    **Assumes**: in a file that names `cutlass`, that `initialize` and `run` of an object whose type cannot be resolved
    have the signatures of CUTLASS's device operators; the finding says so. That the default stream is meant if the code
    tests its stream for null, has destroyed it, names `cudaStreamLegacy`, waits for the device afterwards, or makes a
    stream wait for the event or for a later one. That a call with a null pointer and then a reference or an address
    only asks for a size, as in cub.

    **Reads names**: an argument whose name ends in `stream` counts as one. So does a local from `get_stream`,
    `get_current_stream` or `getCurrentCUDAStream`. An operator's methods are `initialize` and `run`. An alias of
    `cudaStream_t` counts if its name has `Stream` or `stream_t` in it. A flag named `use_stream` or `has_stream` asks
    for the default stream where it is false.

    **Fix** (unsafe): passes the stream, if every build has just that one in scope, and turns `cudaMemset` into
    `cudaMemsetAsync`.

    **Cannot see**: functions that have no stream at all, streams that are members or in a class of the project's,
    blocking copies, `cuLaunchKernelEx`, Thrust's algorithms with no policy, and libraries that keep their stream in a
    handle.
    """

    id = "stream-not-forwarded"
    level = "warning"
    triggers = streams.TRIGGERS

    def check(self, source: Source) -> Iterator[Outcome]:
        for work in streams.enqueued(source):
            if work.doubt:
                yield self.undecided(work.span, f"{work.name} uses the default stream; {work.doubt}")
            elif work.goes_to == "default":
                yield self._report(work)
            elif work.goes_to == "unknown":
                yield self.undecided(work.span, f"cannot tell which stream {work.name} gets")
            else:
                yield Clean(work.span)

    def _report(self, work: streams.Work) -> Finding:
        stream = " or ".join(f"`{each.name}`" if each.name else "the unnamed stream" for each in work.streams)
        related = [(each.span, "the function has this stream") for each in work.streams]
        if work.parameter:
            related.append((work.parameter.span, "the callee takes one here"))
        return self.finding(
            work.span,
            f"{work.name} is not given {stream}, so its work goes to the default stream",
            label="not ordered with a non-blocking stream",
            related=related,
            notes=["this assumes that the object is one of CUTLASS's device operators"] if work.is_assumed else [],
            help=f"pass {stream}",
            fix=Fix.of(f"pass {stream}", *work.edits) if work.edits else None,
        )
